package io.tidegate;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.tidegate.internal.jni.Answer;

import java.io.UnsupportedEncodingException;
import java.net.URLEncoder;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** What the client of a refused request is to get. */
public final class Response {
    private final int status;
    private final byte[] body;
    private final Map<String, String> headers = new LinkedHashMap<>();

    Response(Answer answer) {
        status = (int) answer.number();
        body = answer.bytes();
        while (answer.hasMore()) {
            headers.put(answer.text(), answer.text());
        }
    }

    /** For a method's refusal, whose action is not one for the web. {@code rule} may be null. */
    Response(String rule, long retryAfterNanos, String reference) {
        status = 429;
        body = "Too many requests. Please try again shortly.\n".getBytes(UTF_8);
        headers.put("content-type", "text/plain; charset=utf-8");
        headers.put("cache-control", "no-store");
        headers.put(
                "retry-after", Long.toString(Math.max(1, (long) Math.ceil(retryAfterNanos / 1e9))));
        headers.put(RefusedException.REFERENCE_HEADER, reference);
        if (rule != null) {
            headers.put("x-tidegate-rule", percentEncoded(rule));
        }
    }

    /** The HTTP status. */
    public int status() {
        return status;
    }

    /** The headers, by their names in lower case. */
    public Map<String, String> headers() {
        return Collections.unmodifiableMap(headers);
    }

    /** The body, which may be empty. */
    public byte[] body() {
        return body.clone();
    }

    private static String percentEncoded(String text) {
        try {
            return URLEncoder.encode(text, UTF_8.name()).replace("+", "%20");
        } catch (UnsupportedEncodingException impossible) {
            throw new AssertionError(impossible);
        }
    }
}
