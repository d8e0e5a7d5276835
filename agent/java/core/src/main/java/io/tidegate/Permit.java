package io.tidegate;

import static io.tidegate.internal.jni.NativeAgent.ABANDONED;
import static io.tidegate.internal.jni.NativeAgent.AWAITS_CLIENT;
import static io.tidegate.internal.jni.NativeAgent.BEGINS_ANSWER;
import static io.tidegate.internal.jni.NativeAgent.ENDED_BADLY;
import static io.tidegate.internal.jni.NativeAgent.ENDED_WELL;
import static io.tidegate.internal.jni.NativeAgent.RESUMES;

import io.tidegate.internal.jni.NativeAgent;

import java.time.Duration;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicLongFieldUpdater;

/**
 * An admitted call. It holds the call's places until one of these methods ends it. Any thread may
 * end it, and only the first ending counts.
 */
public final class Permit implements AutoCloseable {
    private static final AtomicLongFieldUpdater<Permit> ADDRESS =
            AtomicLongFieldUpdater.newUpdater(Permit.class, "address");
    private static final int NO_STATUS = 0;
    private static final long NO_PAUSE = -1;

    /** In place of the address, while one thread is using that. */
    private static final long IN_USE = -1;

    /** For every call whose end nothing waits for. */
    static final Permit FREE = new Permit(0, null);

    private final Mistakes mistakes;
    private volatile long address;
    private volatile long excusedNanos;

    /** How much of that the agent has been told. Only the thread that has the address uses it. */
    private volatile long toldNanos;

    Permit(long address, Mistakes mistakes) {
        this.mistakes = mistakes;
        // Whatever hands the permit to another thread has a fence of its own.
        ADDRESS.lazySet(this, address);
    }

    /** Whether anything still waits for the call's end. If not, ending it does nothing. */
    public boolean isOpen() {
        return address != 0;
    }

    /** Says how much of the call's time was the client's doing, as a slow upload is. */
    public void excuse(Duration time) {
        if (isOpen()) {
            excusedNanos = Durations.nanos(time);
        }
    }

    /**
     * Says that the call waits for its client's upload until {@link #resume}. If that takes long,
     * it holds no place in an {@code adaptive} limit meanwhile.
     */
    public void awaitClient() {
        progress(AWAITS_CLIENT, NO_STATUS);
    }

    /** Says that the service is at work on the call again. */
    public void resume() {
        progress(RESUMES, NO_STATUS);
    }

    /**
     * Says that the answer has begun, as a stream's does long before it ends. An {@code adaptive}
     * limit takes that for a success, and has its place back. The permit must still be ended.
     */
    public void beginAnswer() {
        progress(BEGINS_ANSWER, NO_STATUS);
    }

    /** The same for a request, whose status says whether it is a success. */
    public void beginAnswer(int status) {
        progress(BEGINS_ANSWER, status);
    }

    /** Ends the call as a success. */
    @Override
    public void close() {
        end(ENDED_WELL, NO_STATUS, NO_PAUSE);
    }

    /** Ends the call as a failure, which breakers count. */
    public void fail() {
        end(ENDED_BADLY, NO_STATUS, NO_PAUSE);
    }

    /** Ends the call as a failure that asks {@code hint} limits for a pause. */
    public void failAndPause(Duration pause) {
        end(ENDED_BADLY, NO_STATUS, Durations.nanos(pause));
    }

    /** Ends a cancelled call, as neither a success nor a failure. */
    public void abandon() {
        end(ABANDONED, NO_STATUS, NO_PAUSE);
    }

    /**
     * Ends a call that threw this, or null for nothing. It is a failure unless it is the caller's
     * mistake, a cancellation or a refusal.
     */
    public void finish(Throwable thrown) {
        if (isOpen()) {
            int how = thrown == null ? ENDED_WELL : ENDED_BADLY;
            try {
                how = mistakes.ending(thrown);
            } finally {
                // Even if there is no heap or stack left to tell a mistake from an error.
                end(how, NO_STATUS, NO_PAUSE);
            }
        }
    }

    /** Ends a request with its status, which breakers and {@code count_statuses} go by. */
    public void finish(int status) {
        end(ENDED_WELL, status, NO_PAUSE);
    }

    /** The same, and passes the response's {@code Retry-After} on to {@code hint} limits. */
    public void finishAndPause(int status, Duration pause) {
        end(ENDED_WELL, status, Durations.nanos(pause));
    }

    /**
     * Ends the call when {@code stage} ends, as that does. Do not close the permit meanwhile, as
     * try-with-resources would.
     */
    public void finishWith(CompletionStage<?> stage) {
        if (isOpen()) {
            stage.whenComplete((result, thrown) -> finish(thrown));
        }
    }

    private void end(int how, int status, long pauseNanos) {
        long permit = takeAddress(0);
        if (permit != 0) {
            NativeAgent.finish(permit, how, status, pauseNanos, excusedNanos - toldNanos);
        }
    }

    private void progress(int step, int status) {
        long permit = takeAddress(IN_USE);
        if (permit != 0) {
            try {
                long excused = excusedNanos;
                long untold = excused - toldNanos;
                toldNanos = excused;
                NativeAgent.progress(permit, step, status, untold);
            } finally {
                address = permit;
            }
        }
    }

    /** Gives the address to this thread alone, or 0 if the call has ended. */
    private long takeAddress(long replacement) {
        for (long permit = address; permit != 0; permit = address) {
            if (permit != IN_USE && ADDRESS.compareAndSet(this, permit, replacement)) {
                return permit;
            }
            Thread.yield();
        }
        return 0;
    }
}
