import java.io.IOException;
import java.lang.reflect.Array;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.math.BigDecimal;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * Guards any interface with the sidecar's check API. It needs JDK 17 and nothing else.
 *
 * <p>Try it with: {@code java examples/CheckClient.java 127.0.0.1:8701 ann ann bob}
 */
public final class CheckClient {
    /** Keep this above the max_wait_ms of any queue, or queued calls go ahead early. */
    private static final Duration TIMEOUT = Duration.ofSeconds(2);

    private final HttpClient http = HttpClient.newBuilder()
            .version(HttpClient.Version.HTTP_1_1).proxy(HttpClient.Builder.NO_PROXY).build();
    private final URI sidecar;

    public CheckClient(String address) {
        sidecar = URI.create("http://" + address);
    }

    /** Returns {@code target} behind the rules for the interface's full name. */
    public <T> T guard(Class<T> type, T target) {
        InvocationHandler handler = (proxy, method, args) -> method.getDeclaringClass() == Object.class
                ? method.invoke(target, args)
                : call(type, target, method, args == null ? new Object[0] : args);
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
    }

    private Object call(Class<?> type, Object target, Method method, Object[] args) throws Throwable {
        String signature = Arrays.stream(method.getParameterTypes())
                .map(Class::getTypeName).collect(Collectors.joining(","));
        Map<?, ?> decision = post("/v1/check", Map.of("type", "method", "interface", type.getName(),
                "method", method.getName(), "signature", signature, "args", Arrays.asList(args)));
        if (decision.get("action") instanceof Map<?, ?> action) {
            return switch (String.valueOf(action.get("kind"))) {
                case "value" -> Json.convert(action.get("value"), method.getReturnType());
                case "empty" -> Json.convert(null, method.getReturnType());
                case "exception" -> throw exception(action, method);
                default -> throw new Refused("refused by " + decision.get("rule"));
            };
        }
        boolean failed = true;
        try {
            Object result = method.invoke(target, args);
            failed = false;
            return result;
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause();
        } finally {
            if (decision.get("ticket") instanceof String ticket) {
                post("/v1/done", Map.of("ticket", ticket, "error", failed));
            }
        }
    }

    /** The action's class if the method may throw it, and otherwise {@link Refused}. */
    private static Throwable exception(Map<?, ?> action, Method method) {
        String message = action.get("message") instanceof String text ? text : "refused";
        try {
            ClassLoader loader = method.getDeclaringClass().getClassLoader();
            Class<?> named = Class.forName(String.valueOf(action.get("class")), false, loader);
            boolean mayThrow = RuntimeException.class.isAssignableFrom(named)
                    || Arrays.stream(method.getExceptionTypes()).anyMatch(it -> it.isAssignableFrom(named));
            return mayThrow
                    ? (Throwable) named.getConstructor(String.class).newInstance(message)
                    : new Refused(message);
        } catch (ReflectiveOperationException unusable) {
            return new Refused(message);
        }
    }

    /** Any trouble gives an empty answer, so that a dead sidecar never stops the service. */
    private Map<?, ?> post(String route, Map<String, ?> body) {
        try {
            HttpRequest request = HttpRequest.newBuilder(sidecar.resolve(route)).timeout(TIMEOUT)
                    .POST(HttpRequest.BodyPublishers.ofString(Json.write(body))).build();
            HttpResponse<String> response = http.send(request, HttpResponse.BodyHandlers.ofString());
            if (response.statusCode() == 503 && response.body().contains("\"no_rules\"")) {
                return Map.of("rule", "--require-rules", "action", Map.of());
            }
            return response.statusCode() == 200 ? (Map<?, ?>) new Json(response.body()).read() : Map.of();
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
            return Map.of();
        } catch (IOException | ReflectiveOperationException | RuntimeException trouble) {
            return Map.of();
        }
    }

    /** A refusal whose action has no exception or value that the method can give. */
    public static final class Refused extends RuntimeException {
        private static final long serialVersionUID = 1;

        Refused(String message) {
            super(message);
        }
    }

    /** Just enough JSON to need no library. In a real service, use the one that you have. */
    private static final class Json {
        private final String text;
        private int at;

        Json(String text) {
            this.text = text;
        }

        /** Records and maps become objects, whose fields rules can read. Other classes become text. */
        static String write(Object value) throws ReflectiveOperationException {
            List<String> parts = new ArrayList<>();
            if (value instanceof Record) {
                for (var field : value.getClass().getRecordComponents()) {
                    parts.add(write(field.getName()) + ":" + write(field.getAccessor().invoke(value)));
                }
            } else if (value instanceof Map<?, ?> map) {
                for (var entry : map.entrySet()) {
                    parts.add(write(String.valueOf(entry.getKey())) + ":" + write(entry.getValue()));
                }
            } else if (value instanceof Collection<?> items) {
                for (Object item : items) {
                    parts.add(write(item));
                }
                return "[" + String.join(",", parts) + "]";
            } else if (value == null || value instanceof Boolean
                    || value instanceof Number number && Double.isFinite(number.doubleValue())) {
                return String.valueOf(value);
            } else {
                // Half of a surrogate pair would make the JSON invalid, and so dodge every rule.
                return value.toString().codePoints()
                        .map(c -> Character.getType(c) == Character.SURROGATE ? 0xFFFD : c)
                        .mapToObj(c -> c < ' ' || c == '"' || c == '\\'
                                ? String.format("\\u%04x", c) : Character.toString(c))
                        .collect(Collectors.joining("", "\"", "\""));
            }
            return "{" + String.join(",", parts) + "}";
        }

        /** Reads the sidecar's own output, which is valid and has no spaces between tokens. */
        Object read() {
            if (skip('{')) {
                Map<Object, Object> map = new LinkedHashMap<>();
                while (!skip('}')) {
                    Object key = read();
                    skip(':');
                    map.put(key, read());
                    skip(',');
                }
                return map;
            }
            if (skip('[')) {
                List<Object> list = new ArrayList<>();
                while (!skip(']')) {
                    list.add(read());
                    skip(',');
                }
                return list;
            }
            if (skip('"')) {
                StringBuilder string = new StringBuilder();
                while (!skip('"')) {
                    if (!skip('\\')) {
                        string.append(text.charAt(at++));
                    } else if (skip('u')) {
                        string.append((char) Integer.parseInt(text, at, at += 4, 16));
                    } else {
                        string.append("\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(text.charAt(at++))));
                    }
                }
                return string.toString();
            }
            int start = at;
            while (",]}".indexOf(text.charAt(at)) < 0) {
                at++;
            }
            String word = text.substring(start, at);
            return switch (word) {
                case "null" -> null;
                case "true", "false" -> Boolean.valueOf(word);
                default -> new BigDecimal(word);
            };
        }

        private boolean skip(char expected) {
            boolean found = text.charAt(at) == expected;
            at += found ? 1 : 0;
            return found;
        }

        /** Null becomes a primitive's zero, and an object becomes a record. */
        static Object convert(Object value, Class<?> type) throws ReflectiveOperationException {
            if (value == null || type == void.class) {
                return type.isPrimitive() && type != void.class ? Array.get(Array.newInstance(type, 1), 0) : null;
            }
            if (type.isInstance(value) || type == boolean.class && value instanceof Boolean) {
                return value;
            }
            if (type.isRecord() && value instanceof Map<?, ?> map) {
                var fields = type.getRecordComponents();
                Class<?>[] types = new Class<?>[fields.length];
                Object[] values = new Object[fields.length];
                for (int i = 0; i < fields.length; i++) {
                    types[i] = fields[i].getType();
                    values[i] = convert(map.get(fields[i].getName()), types[i]);
                }
                return type.getDeclaredConstructor(types).newInstance(values);
            }
            if (value instanceof BigDecimal number) {
                if (type == int.class || type == Integer.class) return number.intValue();
                if (type == long.class || type == Long.class) return number.longValue();
                if (type == double.class || type == Double.class) return number.doubleValue();
            }
            throw new Refused("refused, with a value that is no " + type.getName());
        }
    }

    public record Order(String user) {}

    public record Receipt(String note, int items) {}

    /** Rules name it {@code CheckClient$Orders}. */
    public interface Orders {
        Receipt place(Order order, int items);
    }

    public static void main(String[] args) {
        Orders orders = new CheckClient(args[0]).guard(Orders.class, (order, items) -> {
            if (order.user().isEmpty()) {
                throw new IllegalArgumentException("no user");
            }
            return new Receipt("placed for " + order.user(), items);
        });
        for (String user : Arrays.copyOfRange(args, 1, args.length)) {
            try {
                System.out.println(orders.place(new Order(user), 2));
            } catch (RuntimeException error) {
                System.out.println(error.getClass().getSimpleName() + ": " + error.getMessage());
            }
        }
    }
}
