package io.tidegate.spring;

import io.micrometer.core.instrument.Counter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.tidegate.RuleStatus;

import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** One rule's meters in one registry. */
final class RuleMeters {
    private final MeterRegistry registry;
    private final String rule;
    private final Map<String, Meter> meters = new HashMap<>();
    private final Map<String, Long> counted = new HashMap<>();
    private volatile RuleStatus latest;

    RuleMeters(MeterRegistry registry, String rule) {
        this.registry = registry;
        this.rule = rule;
    }

    void update(RuleStatus status) {
        latest = status;
        countDecisions("admitted", status.admitted());
        countDecisions("refused", status.refused());
        // What an adaptive limit would refuse is unknown, which a 0 would hide.
        if (status.wouldRefuse() > 0 || !status.inFlight().isPresent()) {
            countDecisions("would_refuse", status.wouldRefuse());
        }
        countByPriority("admitted", status.admittedByPriority());
        countByPriority("lost", status.lostByPriority());
        flag(
                "tidegate.breaker.open",
                "Whether one of a rule's breakers is open.",
                RuleStatus::isBreakerOpen);
        flag(
                "tidegate.cluster.fallback",
                "Whether one of a rule's cluster limits has lost its keeper.",
                RuleStatus::isOnFallback);
        gauge(
                "tidegate.adaptive.limit",
                "The calls at once that an adaptive limit allows. Absent while none is in force.",
                RuleStatus::adaptiveLimit);
        gauge(
                "tidegate.adaptive.in.flight",
                "The calls in flight that count towards an adaptive limit.",
                RuleStatus::inFlight);
    }

    private void countDecisions(String outcome, long total) {
        Tags tags = Tags.of("outcome", outcome);
        count("tidegate.decisions", "Calls that each rule decided.", tags, total);
    }

    private void countByPriority(String outcome, Map<String, Long> totals) {
        totals.forEach(
                (priority, total) ->
                        count(
                                "tidegate.adaptive.calls",
                                "The calls of each priority that met an adaptive limit.",
                                Tags.of("priority", priority, "outcome", outcome),
                                total));
    }

    /** A rule's counts can start again, as after a canary, but a counter never falls. */
    private void count(String name, String description, Tags tags, long total) {
        String series = name + tags;
        Meter counter =
                meters.computeIfAbsent(
                        series,
                        any ->
                                Counter.builder(name)
                                        .description(description)
                                        .tags(tags.and("rule", rule))
                                        .register(registry));
        long before = counted.getOrDefault(series, 0L);
        ((Counter) counter).increment(total < before ? total : total - before);
        counted.put(series, total);
    }

    private void flag(
            String name, String description, Function<RuleStatus, Optional<Boolean>> read) {
        gauge(name, description, read.andThen(flag -> flag.map(isSet -> isSet ? 1L : 0L)));
    }

    private void gauge(String name, String description, Function<RuleStatus, Optional<Long>> read) {
        if (read.apply(latest).isPresent()) {
            meters.computeIfAbsent(
                    name,
                    any ->
                            Gauge.builder(name, () -> read.apply(latest).orElse(null))
                                    .description(description)
                                    .tag("rule", rule)
                                    .register(registry));
        } else if (meters.containsKey(name)) {
            registry.remove(meters.remove(name));
        }
    }

    void remove() {
        meters.values().forEach(registry::remove);
    }
}
