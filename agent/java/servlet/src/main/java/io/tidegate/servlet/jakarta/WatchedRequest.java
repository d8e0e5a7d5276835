package io.tidegate.servlet.jakarta;

import jakarta.servlet.ReadListener;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletInputStream;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.Part;

import java.io.BufferedReader;
import java.io.FilterReader;
import java.io.IOException;
import java.io.Reader;
import java.util.Collection;
import java.util.Enumeration;
import java.util.Map;

/** Tells {@link Client} and {@link BodyCopy} of everything that can read the upload. */
final class WatchedRequest extends LastingRequest {
    private final Client client;
    private final BodyCopy copy;
    private Input input;
    private BufferedReader source;
    private BufferedReader reader;

    WatchedRequest(HttpServletRequest request, Starter starter, Client client, BodyCopy copy) {
        super(request, starter);
        this.copy = copy;
        this.client = client;
    }

    @Override
    public String getParameter(String name) {
        return readForm(() -> super.getParameter(name));
    }

    @Override
    public String[] getParameterValues(String name) {
        return readForm(() -> super.getParameterValues(name));
    }

    @Override
    public Enumeration<String> getParameterNames() {
        return readForm(super::getParameterNames);
    }

    @Override
    public Map<String, String[]> getParameterMap() {
        return readForm(super::getParameterMap);
    }

    @Override
    public Collection<Part> getParts() throws IOException, ServletException {
        return parse(super::getParts);
    }

    @Override
    public Part getPart(String name) throws IOException, ServletException {
        return parse(() -> super.getPart(name));
    }

    private <T, E extends Exception> T readForm(Io.Call<T, E> call) throws E {
        T result = client.upload(call);
        copy.seeForm();
        return result;
    }

    private <T> T parse(Io.Call<T, Exception> call) throws IOException, ServletException {
        try {
            return readForm(call);
        } catch (IOException | ServletException | RuntimeException declared) {
            throw declared;
        } catch (Exception undeclared) {
            throw new ServletException(undeclared);
        }
    }

    @Override
    public ServletInputStream getInputStream() throws IOException {
        ServletInputStream real = super.getInputStream();
        if (input == null || input.real != real) {
            input = new Input(real);
            copy.stream();
        }
        return input;
    }

    @Override
    public BufferedReader getReader() throws IOException {
        BufferedReader real = client.upload(super::getReader);
        if (source != real) {
            source = real;
            reader = new BufferedReader(new Text(real));
            copy.stream();
        }
        return reader;
    }

    private final class Text extends FilterReader {
        Text(Reader real) {
            super(real);
        }

        @Override
        public int read(char[] into, int offset, int most) throws IOException {
            int count = client.upload(() -> in.read(into, offset, most));
            copy.see(into, offset, count);
            return count;
        }
    }

    private final class Input extends ServletInputStream {
        private final ServletInputStream real;

        Input(ServletInputStream real) {
            this.real = real;
        }

        @Override
        public int read() throws IOException {
            int one = client.upload(real::read);
            copy.see(new byte[] {(byte) one}, 0, one < 0 ? -1 : 1);
            return one;
        }

        @Override
        public int read(byte[] into, int offset, int most) throws IOException {
            int count = client.upload(() -> real.read(into, offset, most));
            copy.see(into, offset, count);
            return count;
        }

        @Override
        public int available() throws IOException {
            return real.available();
        }

        @Override
        public void close() throws IOException {
            real.close();
        }

        @Override
        public boolean isFinished() {
            return real.isFinished();
        }

        @Override
        public boolean isReady() {
            return real.isReady();
        }

        @Override
        public void setReadListener(ReadListener listener) {
            real.setReadListener(listener == null ? null : new Listener(listener, client));
        }
    }

    /** Times the gaps between a listener's calls, in which it waits for the client. */
    private static final class Listener implements ReadListener {
        private final ReadListener real;
        private final Client client;
        private volatile long idleSince;

        Listener(ReadListener real, Client client) {
            this.real = real;
            this.client = client;
            idleSince = client.awaitUpload();
        }

        @Override
        public void onDataAvailable() throws IOException {
            client.uploadedSince(idleSince);
            real.onDataAvailable();
            idleSince = client.awaitUpload();
        }

        @Override
        public void onAllDataRead() throws IOException {
            client.uploadedSince(idleSince);
            real.onAllDataRead();
        }

        @Override
        public void onError(Throwable thrown) {
            client.uploadedSince(idleSince);
            real.onError(thrown);
        }
    }
}
