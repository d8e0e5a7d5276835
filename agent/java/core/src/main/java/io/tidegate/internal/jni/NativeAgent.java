package io.tidegate.internal.jni;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/**
 * The Rust agent. {@code boundary.rs} lists the promises that this class keeps about addresses.
 *
 * <p>Deciding a call gives a <em>verdict</em>: one of the constants here, or the address of a
 * permit or a refusal, which must be passed back exactly once.
 */
public final class NativeAgent {
    /** The call is admitted, and nothing waits for its end. */
    public static final long FREE = 0;

    /** The rules have changed, so ask for their {@link #keys} again. */
    public static final long STALE = 3;

    /** A rule reads the request's body, so describe that too. */
    public static final long NEEDS_BODY = 7;

    /** In place of the rules' version: decide the call, whatever has changed. */
    public static final long ANY_VERSION = -1;

    /** For {@link #finish}: a success, unless its status says otherwise. */
    public static final int ENDED_WELL = 0;

    /** For {@link #finish}: a failure. */
    public static final int ENDED_BADLY = 1;

    /** For {@link #finish}: neither. */
    public static final int ABANDONED = 2;

    /** For {@link #progress}: the call waits for its client's upload. */
    public static final int AWAITS_CLIENT = 0;

    /** For {@link #progress}: that wait is over. */
    public static final int RESUMES = 1;

    /** For {@link #progress}: its answer has begun. */
    public static final int BEGINS_ANSWER = 2;

    private static final long PENDING = 11;
    private static final long KIND = 3;
    private static final long PERMIT = 0;
    private static final long REFUSAL = 1;
    private static final long WAIT = 2;
    private static final long RETRY_NANOS = 100_000_000;

    private final long agent;
    private final Map<Long, Thread> waiters = new ConcurrentHashMap<>();
    private final AtomicLong lastWaiter = new AtomicLong();
    private final AtomicBoolean isStopped = new AtomicBoolean();

    /**
     * Starts an agent. The {@link NativeLibrary} must be loaded.
     *
     * @throws IllegalArgumentException for a bad setting
     */
    public NativeAgent(Items settings) {
        Answer answer = new Answer(start(settings.toArray()));
        if (!answer.hasMore()) {
            throw new IllegalStateException("the agent panicked as it started");
        }
        agent = answer.number();
        if (agent == 0) {
            throw new IllegalArgumentException("tidegate." + answer.text());
        }
    }

    /** Whether a verdict is the address of a permit. */
    public static boolean isPermit(long verdict) {
        return verdict != FREE && (verdict & KIND) == PERMIT;
    }

    /** Whether a verdict is the address of a refusal. */
    public static boolean isRefusal(long verdict) {
        return (verdict & KIND) == REFUSAL;
    }

    /** Stops the agent. Later calls are still safe, and are admitted. */
    public void stop() {
        if (!isStopped.getAndSet(true)) {
            stop(agent);
            waiters.values().forEach(LockSupport::unpark);
        }
    }

    /** A handle for a method, which lasts as long as this object. */
    public long method(String interfaceName, String method) {
        return method(agent, name(interfaceName, method));
    }

    /** What {@code Agent::keys} lists. */
    public Answer keys(String interfaceName, String method) {
        return new Answer(keys(agent, name(interfaceName, method)));
    }

    /** Decides a method call, after any wait. {@code description} may be null. */
    public long enter(long method, long version, Description description) {
        byte[] bytes = description == null ? null : description.items.array();
        int length = description == null ? 0 : description.items.length();
        long verdict = enter(agent, method, version, bytes, length);
        return settle(verdict);
    }

    /** The same for a method that has no handle. */
    public long enter(String interfaceName, String method, long version, Description description) {
        Items items = description == null ? new Items(0) : description.items;
        long verdict =
                enterByName(
                        agent, name(interfaceName, method), version, items.array(), items.length());
        return settle(verdict);
    }

    /** Decides a request, after any wait. */
    public long request(Description description) {
        long verdict = request(agent, description.items.array(), description.items.length());
        return settle(verdict);
    }

    /**
     * Returns when there are rules, the console cannot be reached, or the thread is interrupted.
     */
    public void waitForRules(long nanos) {
        settle(waitForRules(agent, nanos));
    }

    /** Ends a refusal, and gives what {@code Agent::explain} lists. */
    public Answer explain(long verdict, boolean isRequest) {
        return new Answer(explain(agent, verdict - REFUSAL, isRequest));
    }

    /** Wakes each waiting thread when its turn may have come, until the agent stops. */
    public void wakeWaiters() {
        for (long id = nextWake(agent); id >= 0; id = nextWake(agent)) {
            while (!wake(id)) {
                LockSupport.parkNanos(RETRY_NANOS);
            }
        }
    }

    /**
     * Shows a message on the page of each rule that has a subject, as {@code notices.rs} lists
     * them.
     */
    public void notice(String message, String... subject) {
        Items items = new Items(256).text(message);
        for (String part : subject) {
            items.text(part);
        }
        notice(agent, items.toArray());
    }

    /** What {@code Agent::health} lists. */
    public Answer health() {
        return new Answer(health(agent));
    }

    /** What {@code Agent::rules} lists. */
    public Answer rules() {
        return new Answer(rules(agent));
    }

    /** The level and text of each line that the agent has logged since the last time. */
    public Answer takeLog() {
        return new Answer(takeLog(agent));
    }

    /** The bytes above which a {@code heap} limit refuses calls, or -1. */
    public long heapThreshold() {
        return heapThreshold(agent);
    }

    /** Gives {@code heap} limits a reading. */
    public void recordHeap(long bytes) {
        recordHeap(agent, bytes, null);
    }

    /** Says why there is no reading. */
    public void recordNoHeap(String reason) {
        recordHeap(agent, -1, reason.getBytes(UTF_8));
    }

    /** A wake that was lost to a full heap would leave its call waiting for good. */
    private boolean wake(long id) {
        try {
            LockSupport.unpark(waiters.get(id));
            return true;
        } catch (OutOfMemoryError full) {
            return false;
        }
    }

    private long settle(long verdict) {
        return (verdict & KIND) == WAIT ? await(verdict) : verdict;
    }

    /** Parks here, in Java, so that a virtual thread leaves its carrier. */
    private long await(long waiting) {
        long wait = waiting - WAIT;
        long verdict = PENDING;
        // Boxed once, so that a full heap cannot lose a verdict on its way out.
        Long id = null;
        try {
            id = lastWaiter.incrementAndGet();
            waiters.put(id, Thread.currentThread());
            while (true) {
                boolean givesUp = Thread.currentThread().isInterrupted() || isStopped.get();
                verdict = poll(agent, wait, id, givesUp);
                if (verdict != PENDING) {
                    return verdict;
                }
                LockSupport.park(this);
            }
        } finally {
            if (verdict == PENDING) {
                cancel(wait);
            }
            if (id != null) {
                waiters.remove(id);
            }
        }
    }

    private static byte[] name(String interfaceName, String method) {
        return new Items(128).text(interfaceName).text(method).toArray();
    }

    /** Tells a permit of a step short of its end. No other thread may use it meanwhile. */
    public static native void progress(long permit, int step, int status, long excusedNanos);

    /** Ends a permit. A status of 0 and a negative pause stand for none. */
    public static native void finish(
            long permit, int how, int status, long pauseNanos, long excusedNanos);

    static native boolean bind(long checksum);

    private static native byte[] start(byte[] settings);

    private static native void cancel(long wait);

    // These are not static, so that this object, and with it the agent, outlasts each call.

    private native void stop(long agent);

    private native long method(long agent, byte[] name);

    private native byte[] keys(long agent, byte[] name);

    private native long enter(long agent, long method, long version, byte[] call, int length);

    private native long enterByName(long agent, byte[] name, long version, byte[] call, int length);

    private native long request(long agent, byte[] request, int length);

    private native long waitForRules(long agent, long nanos);

    private native long poll(long agent, long wait, long id, boolean isInterrupted);

    private native long nextWake(long agent);

    private native byte[] explain(long agent, long refusal, boolean isRequest);

    private native void notice(long agent, byte[] notice);

    private native byte[] health(long agent);

    private native byte[] rules(long agent);

    private native byte[] takeLog(long agent);

    private native long heapThreshold(long agent);

    private native void recordHeap(long agent, long bytes, byte[] fault);
}
