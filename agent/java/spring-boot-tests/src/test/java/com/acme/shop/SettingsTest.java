package com.acme.shop;

import static com.acme.shop.Shop.rate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.acme.exported.PlainOrders;

import io.tidegate.Guard;
import io.tidegate.testkit.App;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.samples.clinic.Vets;
import org.springframework.util.StreamUtils;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

class SettingsTest {
    @Configuration
    static class Beans {
        @RestController
        static class Pages {
            @GetMapping("/page")
            public String page() {
                return "page";
            }
        }
    }

    @Configuration
    static class OwnGuard {
        @Bean
        Guard guard(@Value("${own.app}") String app, @Value("${own.token}") String token) {
            Guard guard = Guard.builder().console(Shop.CONSOLE.url()).app(app).token(token).start();
            guard.awaitRules(Duration.ofSeconds(60));
            return guard;
        }

        @Bean
        Beans.Pages pages() {
            return new Beans.Pages();
        }
    }

    @Test
    void withNoConsoleItStartsAndSaysThatNothingIsGuarded() throws IOException {
        PrintStream out = System.out;
        ByteArrayOutputStream log = new ByteArrayOutputStream();
        System.setOut(new PrintStream(log, true, "UTF-8"));
        try (Shop shop = new Shop(Beans.class, "tidegate.console=").start()) {
            assertThat(shop.get("/page").body).isEqualTo("page");
            assertThat(shop.bean(Beans.Pages.class)).isExactlyInstanceOf(Beans.Pages.class);
            assertThat(shop.bean(Guard.class).method("any", "any").enter()).isNotNull();
            assertThat(shop.get("/actuator/health/tidegate").body)
                    .contains("\"UP\"", "tidegate.console is not set");
        } finally {
            System.setOut(out);
        }
        assertThat(log.toString("UTF-8"))
                .contains("Tidegate guards nothing, because tidegate.console is not set");
    }

    @Test
    void withAWrongTokenItStartsAndAdmits() {
        try (Shop shop = new Shop(Beans.class, "tidegate.token=wrong").start()) {
            assertThat(shop.get("/page").body).isEqualTo("page");
            assertThat(shop.get("/actuator/health/tidegate").body)
                    .contains("\"UP\"", "\"holdsRules\":false", "\"problem\"");
        }
    }

    @Test
    void theBuildersSettingsAreProperties(@TempDir Path state) {
        try (Shop shop =
                new Shop(
                                Beans.class,
                                "tidegate.machine=till-7",
                                "tidegate.labels.zone=east",
                                "tidegate.stateDir=" + state,
                                "tidegate.trusted-proxies[0]=127.0.0.1/32",
                                "tidegate.stress-headers.X-Load=secret",
                                "tidegate.hide-rule-header=true",
                                "tidegate.cluster-timeout-ms=50",
                                "tidegate.ignored-exceptions=java.io.IOException,java.lang.Error")
                        .start()) {
            shop.rule(
                    "load",
                    "'type': 'web', 'traffic': 'stress', 'targets': [{'path': '/page', 'conditions': [{'key': 'ip', 'op': 'eq', 'value': '127.0.0.9'}]}], 'limits': ["
                            + rate(0)
                            + "]");
            assertThat(shop.get("/page", "X-Forwarded-For", "127.0.0.9").status).isEqualTo(200);
            Shop.Reply refused =
                    shop.get("/page", "X-Forwarded-For", "127.0.0.9", "X-Load", "secret");
            assertThat(refused.status).isEqualTo(429);
            assertThat(refused.header("X-Tidegate-Rule")).isNull();
            assertThat(refused.header("X-Tidegate-Ref")).matches("[0-9A-Z]{16}");
            assertThat(shop.app.api("GET", "/machines", null))
                    .contains("till-7", "\"zone\":\"east\"");
            await().until(() -> Files.exists(state.resolve("cache.json")));
        }
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "tidegate.pakages=com.acme | tidegate.pakages is not a setting",
                "tidegate.packages=com.acme.* | Write com.acme",
                "tidegate.token= | token",
                "tidegate.token=${NOT_SET} | tidegate.token: the placeholder ${NOT_SET} has no value",
                "tidegate.labels.zone=eu-${NOT_SET} | tidegate.labels.zone: the placeholder ${NOT_SET}",
                "tidegate.packages=com.acme,${NOT_SET} | tidegate.packages: the placeholder ${NOT_SET}",
                "tidegate.warm-up=${NOT_SET} | tidegate.warm-up: the placeholder ${NOT_SET}",
                "tidegate.hide-rule-header=maybe | tidegate.hide-rule-header: must be true or false"
            })
    void aBadSettingStopsTheStartAndIsNamed(String property, String message) {
        assertThatThrownBy(new Shop(Beans.class, property)::start)
                .rootCause()
                .hasMessageContaining(message);
    }

    @Test
    void ideMetadataHasEverySetting() throws IOException {
        Throwable error =
                NestedExceptionUtils.getRootCause(
                        catchThrowable(new Shop(Beans.class, "tidegate.x=1")::start));
        List<String> described = new ArrayList<>();
        for (URL file :
                Collections.list(
                        getClass()
                                .getClassLoader()
                                .getResources("META-INF/spring-configuration-metadata.json"))) {
            try (InputStream in = file.openStream()) {
                Matcher name =
                        Pattern.compile("\"name\": \"tidegate\\.([^\"]+)\",\\s+\"type\"")
                                .matcher(StreamUtils.copyToString(in, UTF_8));
                while (name.find()) described.add(name.group(1));
            }
        }
        Collections.sort(described);
        assertThat(error).hasMessageEndingWith("Use one of " + String.join(", ", described));
    }

    @Test
    void usesTheApplicationsOwnGuard() {
        App app = Shop.CONSOLE.app();
        app.add(
                "{'name': 'own', 'type': 'method', 'targets': [{'interface': '"
                        + Beans.Pages.class.getName()
                        + "', 'method': '*'}], 'limits': ["
                        + rate(0)
                        + "]}");
        try (Shop shop =
                new Shop(
                                OwnGuard.class,
                                "tidegate.console=",
                                "own.app=" + app.name(),
                                "own.token=" + app.token())
                        .start()) {
            assertThat(shop.get("/page").header("X-Tidegate-Rule")).isEqualTo("own");
        }
    }

    @Test
    void theOffSwitchWorksWhateverElseIsWrong() {
        try (Shop shop =
                new Shop(
                        Beans.class,
                        "tidegate.enabled=false",
                        "tidegate.token=${NOT_SET}",
                        "tidegate.pakages=x")) {
            shop.limitPath("/**", rate(0));
            assertThat(shop.start().get("/page").body).isEqualTo("page");
            assertThat(shop.bean(Beans.Pages.class)).isExactlyInstanceOf(Beans.Pages.class);
            assertThat(Guard.current())
                    .as("the RPC filters' guard")
                    .isSameAs(shop.bean(Guard.class));
            assertThat(shop.get("/actuator/health/tidegate").body)
                    .contains("\"UP\"", "tidegate.enabled is false");
        }
    }

    @Configuration
    static class Unmade {
        @Bean
        @Lazy
        PlainOrders orders() {
            return new PlainOrders();
        }
    }

    @Test
    void namesThatMatchNothingAreWarnedOf() throws IOException {
        PrintStream out = System.out;
        ByteArrayOutputStream log = new ByteArrayOutputStream();
        System.setOut(new PrintStream(log, true, "UTF-8"));
        String problem = "No bean matches com.acme.shpo in tidegate.packages";
        try (Shop shop =
                new Shop(
                                Unmade.class,
                                "tidegate.packages=com.acme.shop,com.acme.shpo,com.acme.exported",
                                "tidegate.ignored-exceptions=java.io.IOException,com.acme.Gone,java.lang.String")
                        .start()) {
            assertThat(shop.get("/actuator/health/tidegate").body)
                    .contains("\"UP\"", "\"problem\":\"" + problem);
        } finally {
            System.setOut(out);
        }
        assertThat(log.toString("UTF-8"))
                .containsPattern("WARN.*" + problem)
                .containsPattern("WARN.*com.acme.Gone is no exception")
                .contains("java.lang.String is no exception")
                .doesNotContain("IOException is no exception");
    }

    @Test
    void anApplicationInsideAFrameworksPackageIsGuarded() {
        try (Shop shop =
                new Shop(Vets.class, "tidegate.packages=org.springframework.samples.clinic")
                        .start()) {
            shop.refuse(Vets.class, "*");
            Shop.assertRefused(shop.bean(Vets.class)::onDuty);
            assertThat(shop.get("/actuator/health/tidegate").body).contains("\"guardedBeans\":1,");
        }
    }
}
