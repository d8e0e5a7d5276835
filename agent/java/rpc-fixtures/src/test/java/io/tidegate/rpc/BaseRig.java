package io.tidegate.rpc;

import static org.assertj.core.api.Assertions.assertThat;

import com.acme.Orders;

import io.tidegate.Guard;
import io.tidegate.RefusedException;
import io.tidegate.RuleStatus;
import io.tidegate.testkit.App;
import io.tidegate.testkit.Console;

import org.awaitility.Awaitility;
import org.junit.jupiter.api.AfterEach;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;

/** One console and guard for all of a framework's tests, and rules that last for one test. */
public abstract class BaseRig {
    protected static final String NONE = "{'kind': 'rate', 'threshold': 0}";
    protected static final String ONE = "{'kind': 'rate', 'threshold': 1, 'period_ms': 3600000}";
    protected static final String ONE_AT_A_TIME = "{'kind': 'concurrency', 'threshold': 1}";
    protected static final String ONE_ADAPTIVE_PLACE =
            "{'kind': 'adaptive', 'max': 1, 'max_wait_ms': 0}";
    protected static final String BREAKER =
            "{'kind': 'breaker', 'error_count': 1, 'min_calls': 1, 'period_ms': 600000, 'open_ms': 600000}";

    protected static final Console CONSOLE = Console.start();
    protected static final App APP = CONSOLE.app();
    protected static final Guard GUARD =
            Guard.builder()
                    .set(APP.properties())
                    .stressHeader("x-load-test", "s3cret")
                    .stressHeader("dubbo.tag", "stress")
                    .start();

    private final List<String> rules = new ArrayList<>();

    static {
        Runtime.getRuntime().addShutdownHook(new Thread(CONSOLE::close));
        Awaitility.setDefaultTimeout(Duration.ofSeconds(30));
        Awaitility.setDefaultPollInterval(Duration.ofMillis(10));
        assertThat(GUARD.awaitRules(Duration.ofSeconds(60))).isTrue();
    }

    @AfterEach
    protected void removeRules() {
        rules.forEach(APP::remove);
    }

    /** {@code more} are further fields of the rule. */
    protected void limit(String method, String limit, String... more) {
        limit(Orders.class.getName(), method, "", limit, List.of(more));
    }

    protected void limit(
            String type, String method, String conditions, String limit, List<String> more) {
        rules.add(
                APP.add(
                        String.format(
                                "{'name': 'rule-%d', 'type': 'method', 'targets': [{'interface': '%s', 'method': '%s', 'conditions': [%s]}], 'limits': [%s]%s}",
                                rules.size(),
                                type,
                                method,
                                conditions,
                                limit,
                                more.stream().map(it -> ", " + it).collect(Collectors.joining()))));
    }

    protected static RuleStatus status(int rule) {
        return GUARD.rules().get(rule);
    }

    protected static boolean isBreakerOpen(int rule) {
        return status(rule).isBreakerOpen().orElseThrow();
    }

    /** Whether the place of a {@link #ONE_AT_A_TIME} rule is free. */
    protected static boolean isFree(String method) {
        return isFree(Orders.class.getName(), method);
    }

    protected static boolean isFree(String type, String method) {
        try {
            GUARD.method(type, method).enter().abandon();
            return true;
        } catch (RefusedException taken) {
            return false;
        }
    }
}
