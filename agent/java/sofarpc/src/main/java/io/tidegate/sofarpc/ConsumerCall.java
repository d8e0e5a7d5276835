package io.tidegate.sofarpc;

import com.alipay.sofa.rpc.common.RpcConstants;
import com.alipay.sofa.rpc.config.ConsumerConfig;
import com.alipay.sofa.rpc.context.RpcInternalContext;
import com.alipay.sofa.rpc.core.request.SofaRequest;
import com.alipay.sofa.rpc.core.response.SofaResponse;
import com.alipay.sofa.rpc.event.ClientEndInvokeEvent;
import com.alipay.sofa.rpc.event.Event;
import com.alipay.sofa.rpc.event.EventBus;
import com.alipay.sofa.rpc.event.Subscriber;
import com.alipay.sofa.rpc.filter.FilterInvoker;

import io.grpc.Status;
import io.netty.util.Timeout;
import io.tidegate.Permit;

/** An admitted call that this JVM makes. Filters run for each attempt, but it has one permit. */
final class ConsumerCall {
    /** SOFARPC makes a context for each call, and restores it for an asynchronous response. */
    private static final String KEY = RpcConstants.HIDE_KEY_PREFIX + "tidegate";

    private static final long GRACE_MILLIS = 1000;

    static {
        EventBus.register(ClientEndInvokeEvent.class, new AfterLastAttempt());
    }

    private final ConsumerConfig<?> config;
    private final Permit permit;
    private final boolean outlivesMethod;
    private final boolean isStream;
    private volatile boolean endsOnClose;
    private volatile Throwable failure;
    private volatile Timeout expiry;

    private ConsumerCall(ConsumerConfig<?> config, Target target, Permit permit) {
        this.config = config;
        this.permit = permit;
        outlivesMethod = target.hasObserver() || target.returnsLater();
        isStream = target.isStream();
    }

    static ConsumerCall begin(ConsumerConfig<?> config, Target target, Permit permit) {
        ConsumerCall call = new ConsumerCall(config, target, permit);
        RpcInternalContext.getContext().setAttachment(KEY, call);
        return call;
    }

    /** The call that this thread is making or hearing the response of, or null. */
    static ConsumerCall current() {
        RpcInternalContext context = RpcInternalContext.peekContext();
        return context == null ? null : (ConsumerCall) context.getAttachment(KEY);
    }

    SofaResponse attempt(FilterInvoker invoker, SofaRequest request) {
        SofaResponse response;
        try {
            response = invoker.invoke(request);
        } catch (RuntimeException | Error thrown) {
            failure = thrown;
            if (!mayRetry(request)) {
                end(null, thrown);
            }
            throw thrown;
        }
        Integer timeout = request.getTimeout();
        // The timeout is set on sending, so without one a later filter has answered instead.
        if (timeout == null || !(request.isAsync() || endsOnClose)) {
            end(response, null);
        } else if (permit.isOpen()) {
            if (isStream) {
                permit.beginAnswer();
            }
            // SOFARPC drops a response if its pool is full, and an iterator may never be read.
            expiry = Endings.failAfter(permit, timeout + GRACE_MILLIS);
        }
        return response;
    }

    /** Offers to end the call when its gRPC stream closes, and says whether that is wanted. */
    boolean endOnClose() {
        endsOnClose = outlivesMethod && permit.isOpen();
        return endsOnClose;
    }

    void end(Status status) {
        Endings.end(permit, status);
        cancelExpiry();
    }

    void end(SofaResponse response, Throwable thrown) {
        if (thrown == null) {
            Endings.end(permit, response);
        } else {
            Endings.end(permit, thrown);
        }
        cancelExpiry();
    }

    private void cancelExpiry() {
        if (expiry != null) {
            expiry.cancel();
        }
    }

    /** True only where {@link AfterLastAttempt} is sure to run. */
    private boolean mayRetry(SofaRequest request) {
        return !request.isAsync()
                && EventBus.isEnable(ClientEndInvokeEvent.class)
                && "failover".equals(config.getCluster())
                && config.getMethodRetries(request.getMethodName()) > 0;
    }

    private static final class AfterLastAttempt extends Subscriber {
        @Override
        public void onEvent(Event event) {
            ConsumerCall call = current();
            if (call != null && call.failure != null) {
                call.end(null, call.failure);
            }
        }
    }
}
