package io.tidegate.dubbo;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.acme.Order;
import com.acme.Orders;

import io.tidegate.RefusedException;
import io.tidegate.Scope;

import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.rpc.RpcContext;
import org.apache.dubbo.rpc.model.ApplicationModel;
import org.apache.dubbo.rpc.service.EchoService;
import org.apache.dubbo.rpc.service.GenericService;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

class MatchingTest extends Rig {
    private static final String PER_BUYER =
            "{'kind': 'rate', 'threshold': 1, 'period_ms': 3600000, 'per': {'key': 'args.0.buyer.id'}}";

    @OnEachSide
    void eachValueOfAnArgumentsFieldHasItsOwnBudget(String protocol, Side side) {
        limit("place", PER_BUYER);
        Orders orders = orders(protocol, side);
        assertThat(orders.place(Order.by("ann"), 1)).isEqualTo("done");
        assertThat(orders.place(Order.by("bo"), 1)).isEqualTo("done");
        assertThatThrownBy(() -> orders.place(Order.by("ann"), 1)).hasMessageContaining("rule-0");
        assertThat(SHOP.calls).hasValue(2);
    }

    @OnEachSide
    void aSignaturePicksOneOverload(String protocol, Side side) {
        limit("place(java.lang.String[],com.acme.Order$Buyer)", NONE);
        Orders orders = orders(protocol, side);
        assertThat(orders.place(Order.by("ann"), 1)).isEqualTo("done");
        assertThatThrownBy(() -> orders.place(new String[] {"tea"}, new Order.Buyer()))
                .hasMessageContaining("rule-0");
    }

    @OnEachSide
    void aGenericCallIsTheMethodThatItNames(String protocol, Side side) {
        limit("place(com.acme.Order,int)", PER_BUYER);
        limit("place(java.lang.String[],com.acme.Order$Buyer)", NONE);
        GenericService orders = generic(protocol, side);
        String[] types = {"com.acme.Order", "int"};
        assertThat(orders.$invoke("place", types, mapsFor("ann"))).isEqualTo("done");
        assertThat(orders.$invoke("place", types, mapsFor("bo"))).isEqualTo("done");
        assertThatThrownBy(() -> orders.$invoke("place", types, mapsFor("ann")))
                .hasMessageContaining("rule-0");
        assertThatThrownBy(orders.$invokeAsync("place", types, mapsFor("bo"))::join)
                .hasMessageContaining("rule-0");
        String[] arrayTypes = {"[Ljava.lang.String;", "com.acme.Order$Buyer"};
        assertThatThrownBy(() -> orders.$invoke("place", arrayTypes, new Object[2]))
                .hasMessageContaining("rule-1");
        assertThat(SHOP.calls).hasValue(2);
    }

    @Test
    void aProviderWithNoClassesIsGuardedByTheNamesThatItIsGiven() {
        ServiceConfig<GenericService> service =
                service(GenericService.class, (method, types, args) -> "done", Side.PROVIDER);
        service.setGeneric("true");
        service.setInterface("com.acme.Stock");
        service.export();
        limit("com.acme.Stock", "take(java.lang.String)", "", ONE, List.of());
        ReferenceConfig<GenericService> reference =
                reference("dubbo", GenericService.class, Side.PROVIDER);
        reference.setGeneric("true");
        reference.setInterface("com.acme.Stock");
        Supplier<Object> take =
                () ->
                        reference
                                .get()
                                .$invoke(
                                        "take",
                                        new String[] {"java.lang.String"},
                                        new Object[] {"tea"});
        assertThat(take.get()).isEqualTo("done");
        assertThatThrownBy(take::get).hasMessageContaining("rule-0");
    }

    @ParameterizedTest
    @CsvSource({"POST,work", "POST,work~S", "POST,work.json", "GET,work?how=ok"})
    void eachSpellingOverPlainHttpGets429(String method, String path) throws Exception {
        limit(
                Orders.class.getName(),
                "work",
                "{'key': 'caller', 'op': 'eq', 'value': 'curl'}",
                NONE,
                List.of());
        HttpRequest request =
                HttpRequest.newBuilder(
                                URI.create(
                                        url("tri").replace("tri:", "http:")
                                                + "/com.acme.Orders/"
                                                + path))
                        .version(HttpClient.Version.HTTP_1_1)
                        .header("Content-Type", "application/json")
                        .header("tri-service-group", "PROVIDER")
                        .header("tri-service-version", "2.0")
                        .header("tri-consumer-appname", "curl")
                        .method(
                                method,
                                HttpRequest.BodyPublishers.ofString(
                                        method.equals("GET") ? "" : "[\"ok\"]"))
                        .build();
        HttpResponse<String> response =
                HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        assertThat(response.body()).contains("rule-0");
        assertThat(response.statusCode()).isEqualTo(429);
        assertThat(response.headers().firstValue("X-Tidegate-Ref").get()).matches("[0-9A-Z]{16}");
    }

    @ParameterizedTest
    @ValueSource(strings = {"dubbo", "tri"})
    void nestedCallsInheritTheCallerAndTheEntry(String protocol) {
        limit(
                Orders.class.getName(),
                "count",
                "{'key': 'caller', 'op': 'eq', 'value': 'cart'}",
                NONE,
                List.of());
        Orders orders = orders(protocol, Side.PROVIDER);
        assertThat(orders.origin()).isEqualTo("cart com.acme.Orders.origin false");
        assertThatThrownBy(orders::count).hasMessageContaining("rule-0");
    }

    @OnEachSide
    void anAttachmentOrATagMarksALoadTest(String protocol, Side side) {
        limit("count", NONE, "'traffic': 'stress'");
        Orders orders = orders(protocol, side);
        Map.of("x-load-test", "s3cret", "dubbo.tag", "stress", "tidegate-stress", "true")
                .forEach(
                        (name, value) -> {
                            RpcContext.getClientAttachment().setAttachment(name, value);
                            assertThatThrownBy(orders::count, name).hasMessageContaining("rule-0");
                            assertThat(orders.count()).isEqualTo(7);
                        });
    }

    @ParameterizedTest
    @ValueSource(strings = {"dubbo", "tri"})
    void aScopesMarkReachesTheProvider(String protocol) {
        ReferenceConfig<Orders> reference = reference(protocol, Orders.class, Side.CONSUMER);
        reference.setGroup(Side.PROVIDER.name());
        try (Scope scope = Scope.open()) {
            scope.stress(true);
            assertThat(reference.get().origin()).endsWith("true");
        }
        assertThat(reference.get().origin()).endsWith("false");
    }

    @Test
    void aCallThroughFiltersAndProxiesSpendsOnce() {
        ServiceConfig<Orders> service =
                service(Orders.class, GUARD.wrap(Orders.class, SHOP), Side.PROVIDER);
        service.setGroup("proxied");
        service.export();
        limit("work", ONE_AT_A_TIME);
        for (String protocol : SERVERS.keySet()) {
            ReferenceConfig<Orders> reference = reference(protocol, Orders.class, Side.PROVIDER);
            reference.setGroup("proxied");
            assertThat(reference.get().work("ok")).isEqualTo("done");
        }
        assertThat(GUARD.wrap(Orders.class, inJvm("proxied", false)).work("ok")).isEqualTo("done");
        inJvm("proxied", true).work("ok");
        assertThat(RpcContext.getServiceContext().getCompletableFuture().join()).isEqualTo("done");
        assertThat(status(0).admitted()).isEqualTo(4);
    }

    @Test
    void aCallWithinTheJvmKeepsItsOriginAndIsRefusedLocally() {
        limit("count", NONE);
        Orders orders = inJvm(Side.PROVIDER.name(), false);
        try (Scope scope = Scope.open()) {
            scope.caller("web").entry("/checkout");
            assertThat(orders.origin()).isEqualTo("web /checkout false");
        }
        assertThatThrownBy(orders::count).isInstanceOf(RefusedException.class);
    }

    @OnEachSide
    void echoIsNotLimited(String protocol, Side side) {
        limit("*", NONE);
        assertThat(((EchoService) orders(protocol, side)).$echo("hello")).isEqualTo("hello");
    }

    @Test
    void servicesOfDubbosOwnModuleAreNotLimited() {
        ServiceConfig<Orders> service = service(Orders.class, SHOP, Side.PROVIDER);
        service.setScopeModel(ApplicationModel.defaultModel().getInternalModule());
        service.setGroup("internal");
        service.export();
        limit("*", NONE);
        ReferenceConfig<Orders> reference = reference("dubbo", Orders.class, Side.PROVIDER);
        reference.setGroup("internal");
        assertThat(reference.get().count()).isEqualTo(7);
    }

    private static Orders inJvm(String group, boolean isAsync) {
        ReferenceConfig<Orders> reference = reference("dubbo", Orders.class, Side.CONSUMER);
        reference.setUrl(null);
        reference.setScope("local");
        reference.setGroup(group);
        reference.setAsync(isAsync);
        return reference.get();
    }

    private static Object[] mapsFor(String buyer) {
        return new Object[] {new HashMap<>(Map.of("buyer", new HashMap<>(Map.of("id", buyer)))), 1};
    }
}
