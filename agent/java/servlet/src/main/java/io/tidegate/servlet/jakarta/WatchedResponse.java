package io.tidegate.servlet.jakarta;

import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.WriteListener;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.Writer;

/**
 * Tells {@link Client} when the response begins or cannot be sent, and shows {@link Hint} its body.
 */
final class WatchedResponse extends HttpServletResponseWrapper {
    private final Client client;
    private final Hint hint;
    private Output output;
    private PrintWriter target;
    private PrintWriter writer;

    WatchedResponse(HttpServletResponse response, Client client, Hint hint) {
        super(response);
        this.client = client;
        this.hint = hint;
    }

    @Override
    public ServletOutputStream getOutputStream() throws IOException {
        ServletOutputStream real = super.getOutputStream();
        if (output == null || output.real != real) {
            output = new Output(real);
        }
        return output;
    }

    @Override
    public PrintWriter getWriter() throws IOException {
        PrintWriter real = super.getWriter();
        if (target != real) {
            target = real;
            writer =
                    new PrintWriter(new Text(real)) {
                        @Override
                        public boolean checkError() {
                            return super.checkError() || real.checkError();
                        }
                    };
        }
        return writer;
    }

    @Override
    public void flushBuffer() throws IOException {
        send(super::flushBuffer);
    }

    @Override
    public void reset() {
        super.reset();
        hint.forget();
    }

    @Override
    public void resetBuffer() {
        super.resetBuffer();
        hint.forget();
    }

    /** Sends whatever the buffer holds. */
    private void send(Io.Action action) throws IOException {
        send(Integer.MAX_VALUE, action);
    }

    private void send(int length, Io.Action action) throws IOException {
        boolean isUnanswered = client.answer() == 0;
        // What overflows the buffer can block for as long as the client does not read.
        if (isUnanswered && length > getBufferSize()) {
            client.beginAnswer(getStatus());
        }
        long start = isUnanswered ? System.nanoTime() : 0;
        try {
            action.run();
        } catch (IOException gone) {
            client.fail();
            throw gone;
        }
        if (isUnanswered && isCommitted()) {
            client.answered(getStatus(), start);
        }
    }

    private final class Text extends Writer {
        private final PrintWriter real;

        Text(PrintWriter real) {
            this.real = real;
        }

        @Override
        public void write(char[] text, int offset, int length) throws IOException {
            if (hint.wants(getStatus())) {
                hint.see(new String(text, offset, length));
            }
            send(length, () -> real.write(text, offset, length));
        }

        @Override
        public void flush() throws IOException {
            send(real::flush);
        }

        @Override
        public void close() throws IOException {
            send(real::close);
        }
    }

    private final class Output extends ServletOutputStream {
        private final ServletOutputStream real;

        Output(ServletOutputStream real) {
            this.real = real;
        }

        @Override
        public void write(int one) throws IOException {
            if (hint.wants(getStatus())) {
                hint.see(new byte[] {(byte) one}, 0, 1);
            }
            send(1, () -> real.write(one));
        }

        @Override
        public void write(byte[] bytes, int offset, int length) throws IOException {
            if (hint.wants(getStatus())) {
                hint.see(bytes, offset, length);
            }
            send(length, () -> real.write(bytes, offset, length));
        }

        /**
         * Some containers print in the response's encoding, which the inherited method does not.
         */
        @Override
        public void print(String text) throws IOException {
            if (hint.wants(getStatus())) {
                hint.see(String.valueOf(text));
            }
            send(String.valueOf(text).length(), () -> real.print(text));
        }

        @Override
        public void flush() throws IOException {
            send(real::flush);
        }

        @Override
        public void close() throws IOException {
            send(real::close);
        }

        @Override
        public boolean isReady() {
            return real.isReady();
        }

        @Override
        public void setWriteListener(WriteListener listener) {
            real.setWriteListener(listener);
        }
    }
}
