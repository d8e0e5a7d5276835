package io.tidegate.dubbo;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import com.acme.Order;
import com.acme.Orders;
import com.acme.PlainCaller;
import com.acme.SoldOut;

import io.tidegate.RefusedException;
import io.tidegate.testkit.Child;
import io.tidegate.testkit.Programs;

import org.apache.dubbo.config.MethodConfig;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.rpc.RpcContext;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.io.File;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.StreamHandler;
import java.util.stream.Collectors;
import java.util.stream.Stream;

class ActionsTest extends Rig {
    private static final String EMPTY = "'action': {'kind': 'empty'}";
    private static final String BEAN =
            "'action': {'kind': 'value', 'value': {'buyer': {'id': 'nobody'}}}";
    private static final String LATER = "'action': {'kind': 'value', 'value': 'later'}";

    @OnEachSide
    void emptyAndValueBecomeTheResult(String protocol, Side side) throws SoldOut {
        limit("find", NONE, BEAN);
        limit("later", NONE, LATER);
        limit("*", NONE, EMPTY);
        Orders orders = orders(protocol, side);
        assertThat(orders.find("7").getBuyer().getId()).isEqualTo("nobody");
        assertThat(orders.later().join()).isEqualTo("later");
        assertThat(orders.list()).isEmpty();
        assertThat(orders.count()).isZero();
        assertThat(orders.place(Order.by("ann"), 1)).isNull();
        orders.note("hello");
        Object generic =
                generic(protocol, side)
                        .$invoke("find", new String[] {"java.lang.String"}, new Object[] {"7"});
        assertThat(generic).extracting("buyer.id").isEqualTo("nobody");
        assertThat(SHOP.calls).hasValue(0);
    }

    @OnEachSide
    void theCallerGetsTheReferenceWithAValueAndWithAnException(String protocol, Side side) {
        limit("list", NONE, EMPTY);
        limit("count", NONE);
        Orders orders = orders(protocol, side);
        assertThat(orders.list()).isEmpty();
        String first = RpcContext.getClientResponseContext().getAttachment("x-tidegate-ref");
        assertThatThrownBy(orders::count).hasMessageContaining("rule-1");
        String second = RpcContext.getClientResponseContext().getAttachment("x-tidegate-ref");
        assertThat(List.of(first, second))
                .doesNotHaveDuplicates()
                .allMatch(it -> it.matches("[0-9A-Z]{16}"));
    }

    @OnEachSide
    void anExceptionReachesTheCaller(String protocol, Side side) {
        limit(
                "find",
                NONE,
                "'action': {'kind': 'exception', 'class': 'com.acme.SoldOut', 'message': '100% 售罄'}");
        limit("*", NONE, "'action': {'kind': 'exception', 'message': 'Try later'}");
        Orders orders = orders(protocol, side);
        assertThatThrownBy(() -> orders.find("7"))
                .isInstanceOf(SoldOut.class)
                .hasMessage("100% 售罄");
        Class<?> plain = side == Side.CONSUMER ? RefusedException.class : RuntimeException.class;
        assertThatThrownBy(orders::count).isExactlyInstanceOf(plain).hasMessage("Try later");
        assertThatThrownBy(orders.later()::join)
                .cause()
                .isExactlyInstanceOf(plain)
                .hasMessage("Try later");
    }

    @OnEachSide
    void anAsynchronousReferenceGetsTheActionInItsFuture(String protocol, Side side) {
        limit("work", NONE, LATER);
        ReferenceConfig<Orders> reference = reference(protocol, Orders.class, side);
        reference.setAsync(true);
        assertThat(reference.get().work("ok")).isNull();
        assertThat(RpcContext.getServiceContext().getCompletableFuture().join()).isEqualTo("later");
    }

    @ParameterizedTest
    @ValueSource(strings = {"PROVIDER", "CONSUMER"})
    void aRefusedOnewayCallNeverRuns(Side side) {
        limit("note", ONE, EMPTY);
        ReferenceConfig<Orders> reference = reference("dubbo", Orders.class, side);
        MethodConfig oneway = new MethodConfig();
        oneway.setName("note");
        oneway.setReturn(false);
        reference.setMethods(List.of(oneway));
        reference.get().note("one");
        reference.get().note("two");
        await().until(() -> status(0).refused() == 1 && SHOP.calls.get() == 1);
    }

    @ParameterizedTest
    @ValueSource(strings = {"dubbo", "tri"})
    void aRefusalLogsNoErrorThoughAFailureDoes(String protocol) {
        limit("count", NONE);
        Orders orders = orders(protocol, Side.PROVIDER);
        List<String> errors = new CopyOnWriteArrayList<>();
        Handler handler =
                new StreamHandler() {
                    @Override
                    public void publish(LogRecord record) {
                        if (record.getLevel() == Level.SEVERE) {
                            errors.add(record.getMessage());
                        }
                    }
                };
        Logger.getLogger("").addHandler(handler);
        try {
            assertThatThrownBy(orders::count).hasMessageContaining("rule-0");
            assertThatThrownBy(() -> orders.work("fail")).isInstanceOf(IllegalStateException.class);
        } finally {
            Logger.getLogger("").removeHandler(handler);
        }
        assertThat(errors)
                .anyMatch(it -> it.contains("database"))
                .noneMatch(it -> it.contains("rule-0"));
    }

    @Test
    void aCallerWithoutTidegateGetsEachActionAndDoesNotRetry() {
        limit("work", NONE);
        limit("list", NONE, EMPTY);
        limit("find", NONE, BEAN);
        limit(
                "count",
                NONE,
                "'action': {'kind': 'exception', 'class': 'java.lang.IllegalStateException', 'message': 'Closed'}");
        limit(
                "origin",
                NONE,
                "'action': {'kind': 'exception', 'class': 'java.time.DateTimeException', 'message': 'Closed'}");
        List<String> flags =
                List.of(
                        "-Duser.home=target/home",
                        "-Ddubbo.network.interface.ignored=.+",
                        "-XX:TieredStopAtLevel=1");
        ProcessBuilder command = Programs.java(flags, PlainCaller.class, url("dubbo"), url("tri"));
        command.command().replaceAll(ActionsTest::withoutTidegate);
        try (Child caller = Child.start(command)) {
            for (String protocol : List.of("dubbo", "tri")) {
                assertThat(caller.prints(protocol + " work: "))
                        .startsWith("java.lang.RuntimeException")
                        .contains("rule-0");
                assertThat(caller.prints(protocol + " list: ")).isEqualTo("[]");
                assertThat(caller.prints(protocol + " find: ")).isEqualTo("nobody");
                assertThat(caller.prints(protocol + " count: "))
                        .isEqualTo("java.lang.IllegalStateException: Closed");
                // The allow-list lacks this class.
                assertThat(caller.prints(protocol + " origin: "))
                        .isEqualTo(
                                "java.lang.RuntimeException: java.time.DateTimeException: Closed");
            }
        }
        assertThat(status(0).refused()).isEqualTo(2);
    }

    private static String withoutTidegate(String argument) {
        return Stream.of(argument.split(File.pathSeparator))
                .filter(it -> !it.matches(".*(target.classes|tidegate-[^/]*jar)"))
                .collect(Collectors.joining(File.pathSeparator));
    }
}
