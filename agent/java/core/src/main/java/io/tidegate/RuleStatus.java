package io.tidegate;

import io.tidegate.internal.jni.Answer;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Optional;

/** What one rule has done in this JVM, from {@link Guard#rules}. */
public final class RuleStatus {
    private final String name;
    private final long admitted;
    private final long refused;
    private final long wouldRefuse;
    private final String isBreakerOpen;
    private final String isOnFallback;
    private final String inFlight;
    private final String adaptiveLimit;
    private final Map<String, Long> admittedByPriority = new LinkedHashMap<>();
    private final Map<String, Long> lostByPriority = new LinkedHashMap<>();

    RuleStatus(Answer answer) {
        name = answer.text();
        admitted = answer.number();
        refused = answer.number();
        wouldRefuse = answer.number();
        isBreakerOpen = answer.optional();
        isOnFallback = answer.optional();
        inFlight = answer.optional();
        adaptiveLimit = inFlight == null ? null : answer.optional();
        if (inFlight != null) {
            read(answer, admittedByPriority);
            read(answer, lostByPriority);
        }
    }

    private static void read(Answer answer, Map<String, Long> calls) {
        for (String priority : new String[] {"critical", "high", "normal", "low"}) {
            calls.put(priority, answer.number());
        }
    }

    /** The rule's name. */
    public String name() {
        return name;
    }

    /** The calls that it matched, and that went ahead. */
    public long admitted() {
        return admitted;
    }

    /** The calls that it refused. */
    public long refused() {
        return refused;
    }

    /** The calls that it would have refused, were it not a monitor. An adaptive limit adds none. */
    public long wouldRefuse() {
        return wouldRefuse;
    }

    /** Whether one of its breakers is open, if it has any. */
    public Optional<Boolean> isBreakerOpen() {
        return Optional.ofNullable(isBreakerOpen).map(Boolean::valueOf);
    }

    /** Whether one of its cluster limits has lost its keeper, if it has any. */
    public Optional<Boolean> isOnFallback() {
        return Optional.ofNullable(isOnFallback).map(Boolean::valueOf);
    }

    /** The calls at once that its adaptive limit allows, while a limit is in force. */
    public Optional<Long> adaptiveLimit() {
        return Optional.ofNullable(adaptiveLimit).map(Long::valueOf);
    }

    /** The calls that count towards its adaptive limit, if it has one. */
    public Optional<Long> inFlight() {
        return Optional.ofNullable(inFlight).map(Long::valueOf);
    }

    /** The calls of each priority that its adaptive limit has admitted. Empty if it has none. */
    public Map<String, Long> admittedByPriority() {
        return Collections.unmodifiableMap(admittedByPriority);
    }

    /** The same for the calls that it refused, or whose clients gave up. */
    public Map<String, Long> lostByPriority() {
        return Collections.unmodifiableMap(lostByPriority);
    }

    @Override
    public String toString() {
        return name
                + ": admitted "
                + admitted
                + ", refused "
                + refused
                + ", would refuse "
                + wouldRefuse;
    }
}
