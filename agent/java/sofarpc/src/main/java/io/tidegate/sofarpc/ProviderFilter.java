package io.tidegate.sofarpc;

import com.alipay.sofa.rpc.common.RemotingConstants;
import com.alipay.sofa.rpc.common.RpcConstants;
import com.alipay.sofa.rpc.core.request.SofaRequest;
import com.alipay.sofa.rpc.core.response.SofaResponse;
import com.alipay.sofa.rpc.ext.Extension;
import com.alipay.sofa.rpc.filter.AutoActive;
import com.alipay.sofa.rpc.filter.Filter;
import com.alipay.sofa.rpc.filter.FilterInvoker;
import com.alipay.sofa.rpc.message.MessageBuilder;
import com.alipay.sofa.rpc.message.triple.stream.ResponseSerializeSofaStreamObserver;

import io.grpc.stub.StreamObserver;
import io.tidegate.Layer;
import io.tidegate.Permit;
import io.tidegate.RefusedException;
import io.tidegate.Scope;

import java.lang.reflect.Method;
import java.time.Duration;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;

/** Applies method rules to the calls that this JVM serves. */
@Extension(value = "tidegateProvider", order = -1000)
@AutoActive(providerSide = true)
public final class ProviderFilter extends Filter {
    // SOFARPC makes a filter for each service.
    private final Map<Method, Target> targets = new ConcurrentHashMap<>();

    @Override
    public SofaResponse invoke(FilterInvoker invoker, SofaRequest request) {
        try (Scope scope = Scope.open()) {
            Target target = null;
            TripleCall<?, ?> triple = null;
            Permit permit;
            try {
                triple = TripleCall.current();
                target =
                        targets.computeIfAbsent(
                                request.getMethod(), it -> new Target(invoker.getConfig(), it));
                describe(scope, target, request, triple);
                Duration timeLeft = triple == null ? null : triple.timeLeft();
                permit =
                        scope.enter(
                                target.guard(), Layer.PROVIDER, request.getMethodArgs(), timeLeft);
            } catch (RefusedException refusal) {
                return refuse(Objects.requireNonNull(target), refusal, request, triple);
            } catch (RuntimeException | LinkageError fault) {
                Faults.log(fault);
                return invoker.invoke(request);
            }
            if (!permit.isOpen()) {
                return invoker.invoke(request);
            }
            try {
                if (triple == null) {
                    return BoltReply.serve(invoker, request, permit);
                }
                SofaResponse response =
                        triple.serve(invoker, request, permit, target.hasObserver());
                if (target.isStream()) {
                    permit.beginAnswer();
                }
                return response;
            } catch (RuntimeException | Error thrown) {
                permit.finish(thrown);
                throw thrown;
            }
        }
    }

    private static void describe(
            Scope scope, Target target, SofaRequest request, TripleCall<?, ?> triple) {
        Map<String, ?> properties =
                request.getRequestProps() == null
                        ? Collections.emptyMap()
                        : request.getRequestProps();
        Map<String, ?> headers = triple == null ? properties : triple.headers();
        scope.caller(text(headers.get("tri-consumer-appname")))
                .caller(text(properties.get(RemotingConstants.HEAD_APP_NAME)))
                .entry(target.entry())
                .stress(LoadTest.isMarked(headers));
    }

    private static String text(Object value) {
        return value instanceof String ? (String) value : null;
    }

    private static SofaResponse refuse(
            Target target, RefusedException refusal, SofaRequest request, TripleCall<?, ?> triple) {
        Answer answer = target.answer(refusal);
        if (triple != null) {
            triple.sendReference(refusal.reference());
        }
        if (triple != null && answer.thrown != null) {
            triple.refuse(answer);
            return Observers.ignoringRequests(target);
        }
        if (target.hasObserver()) {
            Object observer = target.observer(request.getMethodArgs());
            if (!(observer instanceof StreamObserver)
                    && Observers.isObserver(target.returnClass())) {
                // It would learn the format from the first request, which we do not wait for.
                ((ResponseSerializeSofaStreamObserver<?>) observer)
                        .setSerializeType(RpcConstants.SERIALIZE_HESSIAN2);
            }
            return Observers.answer(target, observer, answer);
        }
        SofaResponse response;
        if (answer.thrown == refusal) {
            // Text needs no class at the caller, and failover does not retry it.
            response = MessageBuilder.buildSofaErrorResponse(refusal.getMessage());
        } else {
            response = answer.response();
        }
        response.addResponseProp(Endings.REFUSED, "true");
        response.addResponseProp(RefusedException.REFERENCE_HEADER, refusal.reference());
        return response;
    }
}
