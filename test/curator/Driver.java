import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreMutex;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * Takes Apache Curator's locks as standard input says. The arguments are a connect string and a
 * session timeout in milliseconds. A command is one line, with tabs between its fields:
 *
 * <pre>
 * CALL HOLDER acquire RECIPE PATH MAX WAIT_MS     (a negative wait has no limit)
 * CALL HOLDER confirm
 * CALL HOLDER release
 * </pre>
 *
 * Each is answered, in any order, by "CALL ok", "CALL busy" or CALL and an exception.
 */
public final class Driver {
    private Driver() {}

    public static void main(String[] args) throws Exception {
        int sessionMs = Integer.parseInt(args[1]);
        CuratorFramework client = CuratorFrameworkFactory.builder()
            .connectString(args[0])
            .sessionTimeoutMs(sessionMs)
            .connectionTimeoutMs(sessionMs)
            // It would follow the servers' own addresses, past a test's proxy.
            .ensembleTracker(false)
            .retryPolicy(new ExponentialBackoffRetry(50, 10, 500))
            .build();
        client.start();
        client.blockUntilConnected();
        System.out.println("0 ok");

        Map<String, Holder> holders = new HashMap<>();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split("\t");
            Holder holder = holders.computeIfAbsent(fields[1], id -> new Holder(client));
            switch (fields[2]) {
                case "acquire":
                    holder.answer(fields[0], () ->
                        holder.acquire(fields[3], fields[4], Integer.parseInt(fields[5]), Long.parseLong(fields[6])));
                    break;
                case "confirm":
                    holder.answer(fields[0], holder::confirm);
                    break;
                case "release":
                    holder.answer(fields[0], holder::release);
                    holders.remove(fields[1]).thread.shutdown();
                    break;
                default:
                    throw new IllegalArgumentException(line);
            }
        }
        client.close();
        System.exit(0);
    }

    /** One use of a lock. It has a thread of its own, because Curator's mutexes belong to threads. */
    private static final class Holder {
        private final ExecutorService thread = Executors.newSingleThreadExecutor();
        private final CuratorFramework client;
        private String path;
        private long session;
        private AutoCloseable held;

        Holder(CuratorFramework client) {
            this.client = client;
        }

        void answer(String call, Callable<Boolean> step) {
            thread.execute(() -> {
                String outcome;
                try {
                    outcome = step.call() ? "ok" : "busy";
                } catch (Exception e) {
                    outcome = e.toString().replace('\n', ' ');
                }
                System.out.println(call + " " + outcome);
            });
        }

        boolean acquire(String recipe, String path, int max, long waitMs) throws Exception {
            this.path = path;
            session = currentSession();
            if (recipe.equals("semaphore")) {
                InterProcessSemaphoreV2 semaphore = new InterProcessSemaphoreV2(client, path, max);
                held = waitMs < 0 ? semaphore.acquire() : semaphore.acquire(waitMs, TimeUnit.MILLISECONDS);
                return held != null;
            }
            InterProcessLock lock = lock(recipe);
            if (waitMs < 0) {
                lock.acquire();
            } else if (!lock.acquire(waitMs, TimeUnit.MILLISECONDS)) {
                return false;
            }
            held = lock::release;
            return true;
        }

        private InterProcessLock lock(String recipe) {
            switch (recipe) {
                case "mutex":
                    return new InterProcessMutex(client, path);
                case "read":
                    return new InterProcessReadWriteLock(client, path).readLock();
                case "write":
                    return new InterProcessReadWriteLock(client, path).writeLock();
                case "semaphore-mutex":
                    return new InterProcessSemaphoreMutex(client, path);
                default:
                    throw new IllegalArgumentException(recipe);
            }
        }

        /** Only a write proves a session alive: a server that is cut off goes on answering reads. */
        boolean confirm() throws Exception {
            client.transaction().forOperations(client.transactionOp().check().forPath(path));
            if (currentSession() != session) {
                throw new IllegalStateException("the session has changed since the lock was asked for");
            }
            return true;
        }

        boolean release() throws Exception {
            if (held != null) {
                held.close();
            }
            return true;
        }

        private long currentSession() throws Exception {
            return client.getZookeeperClient().getZooKeeper().getSessionId();
        }
    }
}
