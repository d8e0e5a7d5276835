package io.tidegate.servlet.jakarta;

import io.tidegate.Permit;

import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A client's share in how its request went. Any client can upload slowly, hang up or send what the
 * container cannot parse, and none of that may open a circuit breaker or lower an adaptive limit.
 */
final class Client {
    private final AtomicLong uploadNanos = new AtomicLong();
    private volatile long answeredAt;
    private volatile int answer;
    private volatile boolean hasFailed;
    private volatile boolean isMalformed;
    private volatile boolean hasUpload;

    /** Null until the request is admitted, and again once its answer has begun. */
    private volatile Permit permit;

    /** Has the permit told whenever the request is in its client's hands. */
    void follow(Permit admitted, boolean hasBody) {
        hasUpload = hasBody;
        permit = admitted;
    }

    /** Does what can wait for the client's upload, or fail because of it. */
    <T, E extends Exception> T upload(Io.Call<T, E> call) throws E {
        long start = awaitUpload();
        try {
            return call.run();
        } catch (Exception thrown) {
            if (thrown instanceof IOException) {
                hasFailed = true;
            } else {
                isMalformed = true;
            }
            throw thrown;
        } finally {
            uploadedSince(start);
        }
    }

    /** Starts a wait, and gives the time for {@link #uploadedSince}, which ends it. */
    long awaitUpload() {
        Permit held = permit;
        if (held != null && hasUpload) {
            held.awaitClient();
        }
        return System.nanoTime();
    }

    void uploadedSince(long start) {
        if (answer == 0) {
            uploadNanos.addAndGet(System.nanoTime() - start);
        }
        Permit held = permit;
        if (held != null && hasUpload) {
            held.resume();
        }
    }

    /** The response is leaving, at whatever pace the client reads it. */
    void beginAnswer(int status) {
        Permit held = permit;
        permit = null;
        if (held != null) {
            held.excuse(time());
            held.beginAnswer(status);
        }
    }

    /** The response's head left at `time`. */
    void answered(int status, long time) {
        beginAnswer(status);
        answeredAt = time;
        answer = status;
    }

    /** The status that the client has been sent, or 0. */
    int answer() {
        return answer;
    }

    void fail() {
        hasFailed = true;
    }

    /**
     * Whether the container could not parse the request. The application may have expected that.
     */
    boolean isMalformed() {
        return isMalformed;
    }

    /** Whether its connection or its upload broke off. */
    boolean hasFailed() {
        return hasFailed;
    }

    /** The time that its upload and its download have taken. */
    Duration time() {
        long download = answer == 0 ? 0 : System.nanoTime() - answeredAt;
        return Duration.ofNanos(uploadNanos.get() + download);
    }
}
