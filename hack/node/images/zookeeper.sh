# shellcheck shell=bash disable=SC2154 # images.sh sources this.
# Debian's ZooKeeper with what the chart uses of the official image: bash, and zkServer.sh on PATH.
add_shell
jlink --output "$rootfs/opt/java" --no-header-files --no-man-pages --add-modules \
  java.base,java.logging,java.management,java.naming,java.security.jgss,java.security.sasl,java.xml,jdk.crypto.ec,jdk.unsupported
"$rootfs/opt/java/bin/java" -Xshare:dump >/dev/null
install /bin/bash "$rootfs/bin/bash"
add_libraries /bin/bash "$rootfs"/opt/java/{bin/java,lib/*.so,lib/server/libjvm.so}
install -D /usr/share/zookeeper/bin/zkServer.sh "$rootfs/usr/bin/zkServer.sh"
ln -s /bin/busybox "$rootfs/usr/bin/env"

# The manifest of zookeeper.jar names its dependencies by absolute path.
jars=(/usr/share/java/{zookeeper,slf4j-simple,netty-codec,netty-resolver}.jar)
busybox unzip -p "${jars[0]}" META-INF/MANIFEST.MF | tr -d '\r\n ' | grep -oP '/usr/share/java/[\w.-]+?\.jar' |
  while read -r jar; do
    if [[ -e $jar ]]; then cp --dereference --parents "$jar" "$rootfs"; fi
  done
cp --dereference --parents "${jars[@]}" "$rootfs"

# The JVM is tuned to start quickly, three at a time, on few cores.
cat >"$rootfs/usr/bin/zkEnv.sh" <<END
JAVA=/opt/java/bin/java
CLASSPATH=$(IFS=: && echo "${jars[*]}")
SERVER_JVMFLAGS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
ZOOCFGDIR=/conf
ZOO_LOG_DIR=/logs
END
pack "$(grep -oP 'image: \K.*/zookeeper:.*' "$root/charts/zklease/values.yaml")"
