package io.tidegate.dubbo;

import io.tidegate.Layer;
import io.tidegate.Permit;
import io.tidegate.RefusedException;
import io.tidegate.Scope;

import org.apache.dubbo.common.constants.CommonConstants;
import org.apache.dubbo.common.extension.Activate;
import org.apache.dubbo.rpc.Constants;
import org.apache.dubbo.rpc.Invocation;
import org.apache.dubbo.rpc.Invoker;
import org.apache.dubbo.rpc.Result;
import org.apache.dubbo.rpc.RpcInvocation;
import org.apache.dubbo.rpc.cluster.ClusterInvoker;
import org.apache.dubbo.rpc.cluster.filter.ClusterFilter;
import org.apache.dubbo.rpc.protocol.tri.observer.ClientCallToObserverAdapter;
import org.apache.dubbo.rpc.support.RpcUtils;

/**
 * Applies method rules to the calls that this JVM makes. As a cluster filter, it runs once for a
 * call, however many providers are tried.
 */
@Activate(group = CommonConstants.CONSUMER, order = 100)
public final class ConsumerFilter implements ClusterFilter {
    @Override
    public Result invoke(Invoker<?> invoker, Invocation call) {
        Target target = null;
        RefusedException refusal;
        try (Scope scope = Scope.open()) {
            Permit permit = null;
            refusal = null;
            try {
                target = Target.of(invoker, call);
                if (scope.stress(LoadTest.isMarked(call)).isStress()) {
                    LoadTest.mark(call);
                }
                if (target != null && !isServedOnAnotherThread(invoker)) {
                    permit = scope.enter(target.guard(), Layer.CONSUMER, Target.arguments(call));
                }
            } catch (RefusedException e) {
                refusal = e;
            } catch (RuntimeException | LinkageError fault) {
                Faults.log(fault);
            }
            if (refusal == null) {
                return permit != null && permit.isOpen()
                        ? send(invoker, call, permit, target.isStream())
                        : invoker.invoke(call);
            }
        }
        // Sending would have set the mode, which says whether the caller gets a future.
        ((RpcInvocation) call).setInvokeMode(RpcUtils.getInvokeMode(invoker.getUrl(), call));
        return Refusals.answer(target, refusal, call, thrown -> thrown);
    }

    /** The provider's filter in this JVM would not see our scope, so the call is left to it. */
    private static boolean isServedOnAnotherThread(Invoker<?> invoker) {
        return invoker instanceof ClusterInvoker
                && Constants.LOCAL_PROTOCOL.equals(
                        ((ClusterInvoker<?>) invoker).getRegistryUrl().getProtocol())
                && invoker.getUrl().getParameter(Constants.ASYNC_KEY, false);
    }

    private static Result send(
            Invoker<?> invoker, Invocation call, Permit permit, boolean isStream) {
        try {
            if (isStream) {
                EndingObserver.install(call, permit);
            }
            return invoker.invoke(call)
                    .whenCompleteWithContext(
                            (result, thrown) -> {
                                if (!isStream || thrown != null || result.hasException()) {
                                    Endings.end(permit, result, thrown);
                                } else {
                                    permit.beginAnswer();
                                    watchRequests(result, permit);
                                }
                            });
        } catch (RuntimeException | Error thrown) {
            Endings.end(permit, thrown);
            throw thrown;
        }
    }

    @SuppressWarnings("unchecked")
    private static void watchRequests(Result result, Permit permit) {
        if (result.getValue() instanceof ClientCallToObserverAdapter) {
            result.setValue(
                    new Requests(
                            (ClientCallToObserverAdapter<Object>) result.getValue(),
                            permit::abandon));
        }
    }
}
