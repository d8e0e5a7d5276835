package io.tidegate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;
import static org.awaitility.Awaitility.await;

import org.junit.jupiter.api.Test;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.AbstractList;
import java.util.Collections;
import java.util.concurrent.atomic.AtomicInteger;

class MethodsTest extends GuardedTest {
    @Test
    void aHandleFollowsTheRules() {
        MethodGuard place = guard.method(ORDERS, "place");
        assertThat(admitted(5, place::enter)).isEqualTo(5);
        String id = app.add(rule(ORDERS, "place", hourly(2)));
        assertThat(admitted(5, place::enter)).isEqualTo(2);

        RefusedException refusal = catchThrowableOfType(RefusedException.class, place::enter);
        assertThat(refusal).hasMessage("refused by the rule \"place-rule\"");
        assertThat(refusal.retryAfter().get())
                .isBetween(Duration.ofMinutes(30), Duration.ofHours(2));
        assertThat(refusal.response().status()).isEqualTo(429);
        assertThat(refusal.response().headers()).containsEntry("x-tidegate-rule", "place-rule");
        assertThat(refusal.reference()).matches("[0-9A-Z]{16}");
        assertThat(refusal.response().headers())
                .containsEntry("x-tidegate-ref", refusal.reference());
        RuleStatus status = guard.rules().get(0);
        assertThat(status.name() + " " + status.admitted() + " " + status.refused())
                .isEqualTo("place-rule 2 4");

        app.remove(id);
        assertThat(admitted(5, place::enter)).isEqualTo(5);
    }

    @Test
    void aSignatureNamesOneOverload() throws Exception {
        app.add(rule("java.lang.String", "valueOf(char[],int,int)", hourly(0)));
        Class<?>[] types = {char[].class, int.class, int.class};
        MethodGuard named = guard.method(String.class, String.class.getMethod("valueOf", types));
        MethodGuard other =
                guard.method(String.class, String.class.getMethod("valueOf", int.class));
        assertThat(admitted(1, named::enter)).isZero();
        assertThat(admitted(1, other::enter)).isOne();
    }

    @Test
    void theFirstCallAfterARuleChangeHasTheNewKey() {
        MethodGuard place = guard.method(ORDERS, "place");
        place.enter("ann").close();
        app.add(rule(ORDERS, "place", hourly(1, "'per': {'key': 'args.-1.user'}")));
        for (String user : new String[] {"ann", "bob", "\u5f20\u4e09", "\ud83d\ude00"}) {
            Object order = Collections.singletonMap("user", user);
            assertThat(admitted(3, () -> place.enter(7, order))).as(user).isOne();
        }
    }

    @Test
    void everySpellingOfANumberSharesABudget() {
        app.add(rule(ORDERS, "place", hourly(1, "'per': {'key': 'args.0'}")));
        MethodGuard place = guard.method(ORDERS, "place");
        assertThat(admitted(1, () -> place.enter(100))).isOne();
        for (Object same : new Object[] {100L, 100.0, 100f, new BigDecimal("1.00E+2"), "100"}) {
            assertThat(admitted(1, () -> place.enter(same))).as("%s", same).isZero();
        }
        for (Object odd :
                new Object[] {
                    Double.NaN,
                    Double.NEGATIVE_INFINITY,
                    new BigDecimal("1E+999999999"),
                    new BigDecimal("100E+2147483647"),
                    Double.MIN_VALUE,
                    0
                }) {
            assertThat(admitted(2, () -> place.enter(odd))).as("%s", odd).isOne();
        }
    }

    @Test
    void aRuleForNoArgumentReadsNone() {
        AtomicInteger reads = new AtomicInteger();
        Object order =
                new AbstractList<Integer>() {
                    @Override
                    public Integer get(int index) {
                        return reads.incrementAndGet();
                    }

                    @Override
                    public int size() {
                        return 1;
                    }
                };
        app.add(rule(ORDERS, "place", hourly(1)));
        app.add(rule(ORDERS, "cancel", hourly(1, "'per': {'key': 'args.0'}")));
        assertThat(admitted(3, () -> guard.method(ORDERS, "place").enter(order))).isOne();
        assertThat(reads).hasValue(0);
        guard.method(ORDERS, "cancel").enter(order).close();
        assertThat(reads).hasValue(1);
    }

    @Test
    void aPlaceIsHeldUntilThePermitEndsAndFreedOnce() {
        app.add(rule(ORDERS, "place", "{'kind': 'concurrency', 'threshold': 1}"));
        MethodGuard place = guard.method(ORDERS, "place");
        Permit first = place.enter();
        assertThatThrownBy(place::enter).isInstanceOf(RefusedException.class);
        first.fail();
        Permit second = place.enter();
        first.close();
        assertThatThrownBy(place::enter).isInstanceOf(RefusedException.class);
        second.abandon();
        assertThat(admitted(3, place::enter)).isEqualTo(3);
    }

    @Test
    void aFailureCanAskForAPause() {
        app.add(rule(ORDERS, "place", "{'kind': 'hint'}"));
        MethodGuard place = guard.method(ORDERS, "place");
        place.enter().failAndPause(Duration.ofMinutes(2));
        assertThat(admitted(1, place::enter)).isZero();
    }

    @Test
    void namesPastTheBoundAreStillGuarded() {
        app.add(rule(ORDERS, "*", hourly(1, "'per': {'key': 'args.0'}")));
        for (int i = 0; i < Guard.MAX_METHODS; i++) {
            guard.method("com.acme.Other", "method" + i);
        }
        assertThat(guard.method(ORDERS, "late")).isNotSameAs(guard.method(ORDERS, "late"));
        assertThat(admitted(3, () -> guard.method(ORDERS, "late").enter("ann"))).isOne();
        assertThat(admitted(3, () -> guard.method(ORDERS, "later").enter("bob"))).isOne();
    }

    @Test
    void aMethodWithNoRuleIsAmongTheBusiest() {
        await().atMost(PATIENCE)
                .untilAsserted(
                        () -> {
                            guard.method(ORDERS, "browse").call().caller("cart").enter().close();
                            assertThat(app.api("GET", "/busiest", null))
                                    .contains(ORDERS, "browse", "cart");
                        });
    }

    @Test
    void aCanaryRunsInOneJvmOnly() {
        try (Guard second = connected(builder().machine("second"))) {
            app.api(
                    "POST",
                    "/rules",
                    "{'machines': ['second'], 'rule': " + rule(ORDERS, "place", hourly(0)) + "}");
            await().atMost(PATIENCE)
                    .until(() -> admitted(1, second.method(ORDERS, "place")::enter) == 0);
            assertThat(admitted(3, guard.method(ORDERS, "place")::enter)).isEqualTo(3);
        }
    }

    @Test
    void twoGuardsShareAClusterBudget() {
        try (Guard second = connected(builder().machine("second").clusterTimeout(PATIENCE));
                Guard third = connected(builder().machine("third").clusterTimeout(PATIENCE))) {
            app.add(rule(ORDERS, "place", hourly(10, "'scope': 'cluster'")));
            AtomicInteger total = new AtomicInteger();
            Runnable both =
                    () -> {
                        total.addAndGet(admitted(20, second.method(ORDERS, "place")::enter));
                        total.addAndGet(admitted(20, third.method(ORDERS, "place")::enter));
                    };
            await().atMost(PATIENCE)
                    .until(
                            () -> {
                                both.run();
                                return total.get() >= 10;
                            });
            both.run();
            assertThat(total).hasValue(10);
        }
    }
}
