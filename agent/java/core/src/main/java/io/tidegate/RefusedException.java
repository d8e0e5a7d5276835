package io.tidegate;

import io.tidegate.internal.action.Types;
import io.tidegate.internal.jni.Answer;

import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.time.Duration;
import java.util.Optional;

/** A rule has refused a call. It has no stack trace, since a flood throws many. */
public final class RefusedException extends RuntimeException {
    /** The header, gRPC metadata or RPC attachment that carries a {@link #reference}. */
    public static final String REFERENCE_HEADER = "x-tidegate-ref";

    private static final long serialVersionUID = 1L;
    private static final int MAX_CAUSES = 16;

    private final String rule;
    private final String action;
    private final long retryAfterNanos;
    private final String fault;
    private final String reference;
    private final transient Response response;
    private final transient Agent agent;

    RefusedException(String message, Answer answer, Agent agent) {
        super(message, null, true, false);
        rule = answer.text();
        action = answer.text();
        String wait = answer.optional();
        retryAfterNanos = wait == null ? -1 : Long.parseLong(wait);
        fault = answer.optional();
        reference = answer.text();
        response = answer.hasMore() ? new Response(answer) : null;
        this.agent = agent;
    }

    /** The refusal that frameworks have wrapped in {@code thrown}, or null. */
    public static RefusedException causeOf(Throwable thrown) {
        Throwable cause = thrown;
        for (int depth = 0; cause != null && depth < MAX_CAUSES; depth++) {
            if (cause instanceof RefusedException) {
                return (RefusedException) cause;
            }
            cause = cause.getCause();
        }
        return null;
    }

    /** The name of the rule that refused the call. */
    public String rule() {
        return rule;
    }

    /**
     * Names this refusal, so that support can find it in the console. It gives nothing away, so
     * pass it on to the caller.
     */
    public String reference() {
        return reference;
    }

    /** When the call could pass, if the limit can tell. */
    public Optional<Duration> retryAfter() {
        return retryAfterNanos < 0
                ? Optional.empty()
                : Optional.of(Duration.ofNanos(retryAfterNanos));
    }

    /** What was wrong with the call itself, if that is why, such as {@code body_too_large}. */
    public Optional<String> fault() {
        return Optional.ofNullable(fault);
    }

    /** What the rule wants the caller to get. */
    public Action action() {
        return agent == null ? Action.parse(action, (name, why) -> {}) : agent.action(action);
    }

    /** What a web client is to get: a web rule's action, or a plain 429 for a method's refusal. */
    public Response response() {
        if (response != null) {
            return response;
        }
        return new Response(
                agent == null || agent.hidesRule ? null : rule, retryAfterNanos, reference);
    }

    /** Carries out the action for a method: gives its result, or throws what the action says. */
    public Object resultFor(Method method) throws Throwable {
        return resultFor(method.getDeclaringClass(), method);
    }

    /** The same for a method that {@code type} inherits, and whose return type it may narrow. */
    public Object resultFor(Class<?> type, Method method) throws Throwable {
        Type returned = Types.resolve(method.getGenericReturnType(), type);
        return resultFor(returned, method.getExceptionTypes(), type.getClassLoader());
    }

    /**
     * The same for a method that returns and declares these, and whose classes {@code loader} has.
     */
    public Object resultFor(Type returnType, Class<?>[] declaredExceptions, ClassLoader loader)
            throws Throwable {
        return action().resultFor(returnType, declaredExceptions, loader, this, rule);
    }
}
