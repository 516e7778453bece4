import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * The loop of load.go, for Curator. It reads one shape a line and answers each with a tally in
 * JSON. Its arguments are the ZooKeeper servers that pods take in turn.
 */
public final class CuratorLoad {
  private static final AtomicInteger lastKey = new AtomicInteger();

  /** Times are in nanoseconds. */
  private record Shape(String dir, int pods, int callers, long hold, long pause, int rotation,
      boolean freshKeys, int permits, int readPercent, long leadIn, long window) {
    static Shape parse(String line) {
      Scanner in = new Scanner(line);
      return new Shape(in.next(), in.nextInt(), in.nextInt(), in.nextLong(), in.nextLong(), in.nextInt(),
          in.nextBoolean(), in.nextInt(), in.nextInt(), in.nextLong(), in.nextLong());
    }
  }

  public static void main(String[] servers) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      System.exit(1);
    });
    List<CuratorFramework> pods = new ArrayList<>();
    BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = orders.readLine()) != null; ) {
      Shape shape = Shape.parse(line);
      while (pods.size() < shape.pods) {
        CuratorFramework pod = CuratorFrameworkFactory.builder().connectString(servers[pods.size() % servers.length])
            .ensembleTracker(false).retryPolicy(new ExponentialBackoffRetry(1000, 3)).build();
        pod.start();
        pod.blockUntilConnected();
        pods.add(pod);
      }
      System.out.println(run(shape, pods));
    }
    System.exit(0);
  }

  private static String run(Shape shape, List<CuratorFramework> pods) throws InterruptedException {
    List<Section> sections = Stream.generate(Section::new).limit(shape.rotation).toList();
    CompletableFuture<Long> from = new CompletableFuture<>();
    List<Caller> callers = new ArrayList<>();
    for (int i = 0; i < shape.pods * shape.callers; i++) {
      callers.add(new Caller(shape, pods.get(i % shape.pods), sections, from));
    }
    callers.forEach(Thread::start);
    from.complete(System.nanoTime() + shape.leadIn);
    int grants = 0;
    long felt = 0;
    List<Integer> served = new ArrayList<>();
    List<Long> waits = new ArrayList<>();
    for (Caller caller : callers) {
      caller.join();
      grants += caller.grants;
      felt += caller.felt;
      served.add(caller.served);
      waits.addAll(caller.waits);
    }
    return "{\"grants\":" + grants + ",\"served\":" + served + ",\"waits\":" + waits + ",\"felt\":" + felt + "}";
  }

  private static final class Caller extends Thread {
    private final Shape shape;
    private final CuratorFramework pod;
    private final List<Section> sections;
    private final CompletableFuture<Long> windowOpens;
    final List<Long> waits = new ArrayList<>();
    int grants;
    int served;
    long felt;

    Caller(Shape shape, CuratorFramework pod, List<Section> sections, CompletableFuture<Long> windowOpens) {
      this.shape = shape;
      this.pod = pod;
      this.sections = sections;
      this.windowOpens = windowOpens;
    }

    @Override
    public void run() {
      long from = windowOpens.join();
      long until = from + shape.window;
      for (long asked; (asked = System.nanoTime()) < until; LockSupport.parkNanos(shape.pause)) {
        int n = shape.freshKeys ? lastKey.incrementAndGet() : grants % shape.rotation;
        Section inside = shape.freshKeys ? new Section() : sections.get(n);
        boolean read = ThreadLocalRandom.current().nextInt(100) < shape.readPercent;
        long granted;
        long releasing;
        try (AutoCloseable held = acquire(shape.dir + "/c" + n, read)) {
          inside.enter(shape, read);
          grants++;
          granted = System.nanoTime();
          if (granted > from) {
            waits.add(granted - asked);
            served += granted < until ? 1 : 0;
          }
          LockSupport.parkNanos(shape.hold);
          inside.leave(read);
          releasing = System.nanoTime();
        } catch (Exception failure) {
          throw new IllegalStateException(failure);
        }
        felt += granted > from ? granted - asked + System.nanoTime() - releasing : 0;
      }
    }

    private AutoCloseable acquire(String path, boolean read) throws Exception {
      if (shape.permits > 0) {
        return new InterProcessSemaphoreV2(pod, path, shape.permits).acquire();
      }
      InterProcessLock lock;
      if (shape.readPercent > 0) {
        InterProcessReadWriteLock sides = new InterProcessReadWriteLock(pod, path);
        lock = read ? sides.readLock() : sides.writeLock();
      } else {
        lock = new InterProcessMutex(pod, path);
      }
      lock.acquire();
      return lock::release;
    }
  }

  private static final class Section {
    private int readers;
    private int others;

    synchronized void enter(Shape shape, boolean read) {
      readers += read ? 1 : 0;
      others += read ? 0 : 1;
      if (others > Math.max(shape.permits, 1) || others > 0 && readers > 0) {
        throw new IllegalStateException("EXCLUSION IS BROKEN: " + others + " holders and " + readers + " readers at once");
      }
    }

    synchronized void leave(boolean read) {
      readers -= read ? 1 : 0;
      others -= read ? 0 : 1;
    }
  }
}
