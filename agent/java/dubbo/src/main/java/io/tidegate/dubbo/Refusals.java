package io.tidegate.dubbo;

import io.tidegate.Action;
import io.tidegate.RefusedException;

import org.apache.dubbo.common.URL;
import org.apache.dubbo.common.stream.StreamObserver;
import org.apache.dubbo.common.utils.DefaultSerializeClassChecker;
import org.apache.dubbo.rpc.Constants;
import org.apache.dubbo.rpc.Invocation;
import org.apache.dubbo.rpc.Invoker;
import org.apache.dubbo.rpc.Result;
import org.apache.dubbo.rpc.StatusRpcException;
import org.apache.dubbo.rpc.TriRpcStatus;
import org.apache.dubbo.rpc.protocol.tri.TripleConstants;
import org.apache.dubbo.rpc.service.GenericException;

import java.util.function.UnaryOperator;

/** Turns a refusal into what its caller can receive. */
final class Refusals {
    /** The whole stack of a refusal that is sent: short, and a mark for the consumer's filter. */
    private static final StackTraceElement FRAME =
            new StackTraceElement(ProviderFilter.class.getName(), "refuse", null, -1);

    private Refusals() {}

    /** {@code adapt} replaces what the action throws. */
    @SuppressWarnings("unchecked")
    static Result answer(
            Target target,
            RefusedException refusal,
            Invocation call,
            UnaryOperator<Throwable> adapt) {
        Object value = null;
        Throwable thrown = null;
        try {
            value = target.resultFor(refusal);
        } catch (Throwable action) {
            thrown = adapt.apply(action);
        }
        if (!target.isStream()) {
            return References.result(refusal, value, thrown, call);
        }
        Object[] args = call.getArguments();
        StreamObserver<Object> results = (StreamObserver<Object>) args[args.length - 1];
        References.attach(refusal, results);
        if (thrown != null) {
            results.onError(thrown);
        } else {
            if (target.answersOnce()
                    || (value != null && refusal.action().kind() == Action.Kind.VALUE)) {
                results.onNext(value);
            }
            results.onCompleted();
        }
        return References.result(
                refusal, target.takesStream() ? new Requests(null, () -> {}) : null, null, call);
    }

    /** What to send in place of {@code thrown}, to a caller that may have none of our classes. */
    static Throwable remote(Throwable thrown, Target target, Invoker<?> invoker, Invocation call) {
        Object handler = call.get(TripleConstants.HANDLER_TYPE_KEY);
        boolean isGrpc = TripleConstants.TRIPLE_HANDLER_TYPE_GRPC.equals(handler);
        boolean isGeneric = call.getAttachment(Constants.GENERIC_KEY) != null;
        String message = String.valueOf(thrown.getMessage());
        if (handler != null
                && (!isGrpc || target.isStream() || (target.isProtobuf() && !isGeneric))) {
            // Dubbo puts the text in grpc-message as it is, though clients percent-decode that.
            return new ExhaustedException(isGrpc ? TriRpcStatus.encodeMessage(message) : message);
        }
        // Not an RpcException, which consumers take for a fault of the network.
        Throwable sent = thrown;
        if (thrown instanceof RefusedException) {
            sent = new RuntimeException(message);
        } else if (!isAllowed(thrown.getClass(), invoker.getUrl())) {
            sent = new RuntimeException(thrown.toString());
        }
        sent.setStackTrace(new StackTraceElement[] {FRAME});
        return sent;
    }

    /** Whether a provider's filter made this. */
    static boolean isRemote(Throwable error) {
        if (error instanceof GenericException) {
            return String.valueOf(error.getMessage()).contains(FRAME.toString());
        }
        StackTraceElement[] stack = error.getStackTrace();
        return stack != null
                && stack.length == 1
                && FRAME.getClassName().equals(stack[0].getClassName());
    }

    /** Both sides derive their allow-lists from the interface, so ours stands for the caller's. */
    private static boolean isAllowed(Class<?> type, URL url) {
        try {
            url.getOrDefaultFrameworkModel()
                    .getBeanFactory()
                    .getOrRegisterBean(DefaultSerializeClassChecker.class)
                    .loadClass(type.getClassLoader(), type.getName());
            return true;
        } catch (ClassNotFoundException | IllegalArgumentException forbidden) {
            return false;
        }
    }

    /** gRPC's status 8, or HTTP's 429. */
    private static final class ExhaustedException extends StatusRpcException {
        private static final long serialVersionUID = 1L;

        ExhaustedException(String message) {
            super(
                    TriRpcStatus.fromCode(TriRpcStatus.Code.RESOURCE_EXHAUSTED)
                            .withDescription(message));
        }

        /** Without the status, which clients add. */
        @Override
        public String getMessage() {
            return getStatus().description;
        }
    }
}
