package io.tidegate.sofarpc;

import com.alipay.sofa.rpc.core.request.SofaRequest;
import com.alipay.sofa.rpc.core.response.SofaResponse;
import com.alipay.sofa.rpc.filter.FilterInvoker;
import com.alipay.sofa.rpc.server.triple.TripleHeadKeys;

import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Deadline;
import io.grpc.ForwardingServerCall.SimpleForwardingServerCall;
import io.grpc.ForwardingServerCallListener.SimpleForwardingServerCallListener;
import io.grpc.Metadata;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.Status;
import io.tidegate.Permit;
import io.tidegate.RefusedException;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;

/** A Triple call that this JVM serves, as gRPC sees it. */
final class TripleCall<Q, R> extends SimpleForwardingServerCall<Q, R> {
    private static final Context.Key<TripleCall<?, ?>> CURRENT = Context.key("io.tidegate.call");
    private static final Metadata.Key<String> PUSHBACK = key("grpc-retry-pushback-ms");
    private static final Metadata.Key<String> REFERENCE = key(RefusedException.REFERENCE_HEADER);

    /** HTTP/2 allows names that gRPC throws on. */
    private static final Pattern TEXT_KEY = Pattern.compile("[a-z0-9_.-]+(?<!-bin)");

    /** A shorter deadline is the caller's doing, and must not open a breaker. */
    private static final long FAIR_MILLIS = 1000;

    /** The caller's deadline passes first, by the time that its request took to arrive. */
    private static final long EARLY_MILLIS = 100;

    private final Metadata headers;
    private final Deadline deadline = Context.current().getDeadline();
    private final boolean hasFairDeadline = millisLeft() >= FAIR_MILLIS - EARLY_MILLIS;
    private volatile Permit streamPermit;
    private volatile boolean isRefused;
    private volatile String reference;

    TripleCall(ServerCall<Q, R> call, Metadata headers) {
        super(call);
        this.headers = headers;
    }

    /** Null on any other protocol. */
    static TripleCall<?, ?> current() {
        return CURRENT.get();
    }

    ServerCall.Listener<Q> start(ServerCallHandler<Q, R> next) {
        Context context = Context.current().withValue(CURRENT, this);
        return new SimpleForwardingServerCallListener<Q>(
                Contexts.interceptCall(context, this, headers, next)) {
            @Override
            public void onCancel() {
                endUnanswered();
                super.onCancel();
            }

            @Override
            public void onComplete() {
                // gRPC closes the stream itself if a listener throws.
                if (streamPermit != null) {
                    streamPermit.fail();
                }
                super.onComplete();
            }
        };
    }

    Map<String, String> headers() {
        Map<String, String> text = new HashMap<>();
        for (String name : headers.keys()) {
            if (TEXT_KEY.matcher(name).matches()) {
                text.put(name, headers.get(key(name)));
            }
        }
        return text;
    }

    /** Null if the caller set no deadline. */
    Duration timeLeft() {
        return deadline == null ? null : Duration.ofMillis(Math.max(0, millisLeft()));
    }

    SofaResponse serve(
            FilterInvoker invoker, SofaRequest request, Permit permit, boolean isStream) {
        streamPermit = isStream ? permit : null;
        SofaResponse response = invoker.invoke(request);
        if (response != null && response.isError()) {
            // The method never ran: the arguments do not fit it, or a later filter said no.
            permit.abandon();
        } else if (!isStream && isLate(0)) {
            permit.fail();
        } else if (!isStream
                || response == null
                || response.getAppResponse() instanceof Throwable) {
            Endings.end(permit, response);
        }
        return response;
    }

    /** Has the trailers carry a refusal's reference, whatever its action. */
    void sendReference(String text) {
        reference = text;
    }

    /** Ends the call with an error. Whatever SOFARPC sends afterwards is dropped. */
    void refuse(Answer answer) {
        String message = answer.thrown.getMessage();
        Status status = Status.RESOURCE_EXHAUSTED.withDescription(message);
        if (headers.containsKey(TripleHeadKeys.HEAD_KEY_META_TYPE)) {
            // SOFARPC's client would retry that status, and hide its description from callbacks.
            status = Status.UNKNOWN.withDescription(Endings.REFUSED_PREFIX + message);
        }
        Metadata trailers = new Metadata();
        answer.refusal
                .retryAfter()
                // Clients read an int, which a month would pass.
                .map(wait -> Math.min(wait.toMillis() + 1, Integer.MAX_VALUE))
                .ifPresent(millis -> trailers.put(PUSHBACK, Long.toString(millis)));
        isRefused = true;
        super.close(status, withReference(trailers));
    }

    @Override
    public void sendHeaders(Metadata responseHeaders) {
        if (!isRefused) {
            super.sendHeaders(responseHeaders);
        }
    }

    @Override
    public void sendMessage(R message) {
        if (!isRefused) {
            super.sendMessage(message);
        }
    }

    @Override
    public void close(Status status, Metadata trailers) {
        if (streamPermit != null) {
            Endings.end(streamPermit, isLate(0) ? Status.DEADLINE_EXCEEDED : status);
        }
        if (!isRefused) {
            super.close(status, withReference(trailers));
        }
    }

    private Metadata withReference(Metadata trailers) {
        if (reference != null) {
            trailers.put(REFERENCE, reference);
        }
        return trailers;
    }

    private void endUnanswered() {
        if (streamPermit != null) {
            Endings.end(
                    streamPermit,
                    isLate(EARLY_MILLIS) ? Status.DEADLINE_EXCEEDED : Status.CANCELLED);
        }
    }

    private boolean isLate(long marginMillis) {
        return hasFairDeadline && millisLeft() <= marginMillis;
    }

    private long millisLeft() {
        return deadline == null ? Long.MAX_VALUE : deadline.timeRemaining(TimeUnit.MILLISECONDS);
    }

    private static Metadata.Key<String> key(String name) {
        return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
    }
}
