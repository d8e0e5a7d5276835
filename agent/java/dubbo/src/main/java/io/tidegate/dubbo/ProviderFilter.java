package io.tidegate.dubbo;

import io.tidegate.Layer;
import io.tidegate.Permit;
import io.tidegate.RefusedException;
import io.tidegate.Scope;

import org.apache.dubbo.common.constants.CommonConstants;
import org.apache.dubbo.common.extension.Activate;
import org.apache.dubbo.rpc.Constants;
import org.apache.dubbo.rpc.Filter;
import org.apache.dubbo.rpc.Invocation;
import org.apache.dubbo.rpc.Invoker;
import org.apache.dubbo.rpc.Result;
import org.apache.dubbo.rpc.support.RpcUtils;

import java.time.Duration;
import java.util.Objects;

/**
 * Applies method rules to the calls that this JVM serves. It comes after Dubbo has checked a call's
 * token, and has turned a generic call into one of the real method.
 */
@Activate(group = CommonConstants.PROVIDER, order = 100)
public final class ProviderFilter implements Filter {
    /** A shorter timeout is the caller's doing, and must not open a breaker. */
    private static final Duration FAIR_TIMEOUT = Duration.ofSeconds(1);

    @Override
    public Result invoke(Invoker<?> invoker, Invocation call) {
        long start = System.nanoTime();
        boolean isLocal = Constants.LOCAL_PROTOCOL.equals(invoker.getUrl().getProtocol());
        try (Scope scope = Scope.open()) {
            Target target = null;
            Duration timeout = null;
            Permit permit = null;
            boolean outlivesResult = false;
            try {
                target = Target.of(invoker, call);
                if (target != null) {
                    describe(scope, target, call, isLocal);
                    timeout = timeout(target, call);
                    permit =
                            scope.enter(
                                    target.guard(),
                                    Layer.PROVIDER,
                                    Target.arguments(call),
                                    timeout);
                    outlivesResult =
                            permit.isOpen()
                                    && target.isStream()
                                    && ServedStream.watch(invoker, call, permit);
                }
            } catch (RefusedException refusal) {
                return refuse(Objects.requireNonNull(target), refusal, invoker, call, isLocal);
            } catch (RuntimeException | LinkageError fault) {
                Faults.log(fault);
            }
            if (permit == null || !permit.isOpen()) {
                return invoker.invoke(call);
            }

            boolean isFair = timeout != null && timeout.compareTo(FAIR_TIMEOUT) >= 0;
            return serve(invoker, call, permit, outlivesResult, start, isFair ? timeout : null);
        }
    }

    private static Result serve(
            Invoker<?> invoker,
            Invocation call,
            Permit permit,
            boolean outlivesResult,
            long start,
            Duration timeout) {
        try {
            return invoker.invoke(call)
                    .whenCompleteWithContext(
                            (result, thrown) -> {
                                if (timeout != null
                                        && Duration.ofNanos(System.nanoTime() - start)
                                                        .compareTo(timeout)
                                                > 0) {
                                    permit.fail();
                                } else if (!outlivesResult
                                        || thrown != null
                                        || result.hasException()) {
                                    Endings.end(permit, result, thrown);
                                } else {
                                    permit.beginAnswer();
                                }
                            });
        } catch (RuntimeException | Error thrown) {
            Endings.end(permit, thrown);
            throw thrown;
        }
    }

    private static void describe(Scope scope, Target target, Invocation call, boolean isLocal) {
        // A call within this JVM is one more step of the call that made it.
        if (!isLocal || scope.caller() == null) {
            // Sentinel's filter sends the first, also from consumers too old to send the second.
            scope.caller(call.getAttachment("dubboApplication"))
                    .caller(call.getAttachment(CommonConstants.REMOTE_APPLICATION_KEY));
        }
        if (scope.entry() == null) {
            scope.entry(target.entry());
        }
        scope.stress(LoadTest.isMarked(call));
    }

    /** Null if the caller does not say, or may not be waiting. */
    private static Duration timeout(Target target, Invocation call) {
        Object millis = call.get(CommonConstants.TIMEOUT_KEY);
        // A oneway call has this attachment too, and nothing else to tell it by.
        if (millis == null && !target.isStream() && !target.isVoid()) {
            millis = call.getObjectAttachment(CommonConstants.TIMEOUT_KEY);
        }
        Long number = RpcUtils.convertToNumber(millis);
        return number == null || number <= 0 ? null : Duration.ofMillis(number);
    }

    private static Result refuse(
            Target target,
            RefusedException refusal,
            Invoker<?> invoker,
            Invocation call,
            boolean isLocal) {
        if (!isLocal && !target.isStream()) {
            References.addHeader(refusal, call);
        }
        return Refusals.answer(
                target,
                refusal,
                call,
                thrown -> {
                    Throwable sent =
                            isLocal ? thrown : Refusals.remote(thrown, target, invoker, call);
                    if (target.isStream()) {
                        return sent;
                    }
                    References.keepHeader(sent, call);
                    return RefusalFilter.wrap(sent, call);
                });
    }
}
