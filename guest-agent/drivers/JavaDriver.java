// Runs Java cells, as docs/internals/protocols.md says: `java JavaDriver.java FOLDER`. JShell
// evaluates them in this process.
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.invoke.MethodHandleProxies;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import jdk.jshell.EvalException;
import jdk.jshell.JShell;
import jdk.jshell.Snippet;
import jdk.jshell.SnippetEvent;
import jdk.jshell.SourceCodeAnalysis;

final class JavaDriver {
    private static final int TEXT_MAX = 32768;
    private static final List<String> IMPORTS = List.of(
        "java.io", "java.math", "java.net", "java.nio.file", "java.time", "java.util",
        "java.util.concurrent", "java.util.function", "java.util.regex", "java.util.stream");

    private final JShell shell = JShell.builder().executionEngine("local").build();
    private final OutputStream events = new FileOutputStream("/dev/fd/3");
    private final InputStream receipts = new FileInputStream("/dev/fd/5");
    private final Path folder;
    private volatile boolean isInterrupted;

    /** What ends a cell. */
    private static final class CellError extends Exception {
        private static final long serialVersionUID = 1;
        final String name;
        final String frames;

        CellError(String name, String message, String frames) {
            super(message == null ? "" : message);
            this.name = name;
            this.frames = frames;
        }
    }

    private JavaDriver(Path folder) throws IOException {
        this.folder = folder;
    }

    /** Clipped, as a JSON string. */
    private static String quote(String text) {
        if (text.length() > TEXT_MAX)
            text = text.substring(0, TEXT_MAX / 2) + "..." +
                   text.substring(text.length() - TEXT_MAX / 2);
        StringBuilder quoted = new StringBuilder("\"");
        for (char each : text.toCharArray())
            quoted.append(each < ' ' || each == '"' || each == '\\'
                              ? String.format("\\u%04x", (int)each)
                              : each);
        return quoted + "\"";
    }

    private void send(String kind, String json) throws IOException {
        System.out.flush();
        System.err.flush();
        events.write(("\n{\"" + kind + "\":" + json + "}\n").getBytes(StandardCharsets.UTF_8));
        if (kind.equals("result"))
            receipts.read();
    }

    private void check(SnippetEvent event) throws CellError {
        if (isInterrupted)
            throw new CellError("InterruptedException", "the cell was interrupted", "");
        if (event.status() == Snippet.Status.REJECTED) {
            String causes = shell.diagnostics(event.snippet())
                                .map(each -> each.getMessage(Locale.ROOT))
                                .collect(Collectors.joining("\n"));
            throw new CellError("CompileError", causes,
                                "\nin: " + event.snippet().source().strip());
        }
        if (event.exception() instanceof EvalException thrown) {
            StringBuilder frames = new StringBuilder();
            for (StackTraceElement frame : thrown.getStackTrace())
                frames.append("\n\tat ").append(frame);
            throw new CellError(thrown.getExceptionClassName(), thrown.getMessage(),
                                frames.toString());
        }
        if (event.exception() != null)
            throw new CellError("CompileError", event.exception().getMessage(), "");
    }

    /** Returns the value of the last statement if that is an expression, or else null. */
    private String evaluate(String source) throws CellError {
        String value = null;
        while (!source.isBlank()) {
            SourceCodeAnalysis.CompletionInfo next =
                shell.sourceCodeAnalysis().analyzeCompletion(source);
            if (next.completeness() == SourceCodeAnalysis.Completeness.EMPTY)
                break;
            boolean isWhole = next.completeness().isComplete();
            SnippetEvent event = shell.eval(isWhole ? next.source() : source).get(0);
            check(event);
            Snippet.SubKind kind = event.snippet().subKind();
            boolean isExpression = kind == Snippet.SubKind.TEMP_VAR_EXPRESSION_SUBKIND ||
                                   kind == Snippet.SubKind.VAR_VALUE_SUBKIND;
            value = isExpression ? event.value() : null;
            source = isWhole ? next.remaining() : "";
        }
        return value;
    }

    /** Java can change neither once it runs. */
    private static void checkSurroundings(String[] fields) throws CellError, IOException {
        if (!fields[1].isEmpty() && !Files.isSameFile(Path.of(fields[1]), Path.of(".")))
            throw new CellError("UsageError", "a Java context keeps the \"cwd\" of its first cell",
                                "");
        for (int i = 2; i < fields.length; i++) {
            String[] change = fields[i].split("=", 2);
            if (change.length == 2 && !change[1].equals(System.getenv(change[0])))
                System.err.println("mayfly: only a new Java context would see this " + change[0]);
        }
    }

    private int takeOrder() throws IOException {
        isInterrupted = false;
        try {
            checkSurroundings(Files.readString(folder.resolve("order")).split("\0", -1));
            String value =
                evaluate(Files.readString(folder.resolve("cell")).replaceFirst("^\uFEFF", ""));
            if (value != null && !value.equals("null"))
                send("result",
                     "{\"is_value\":true,\"data\":{\"text/plain\":" + quote(value) + "}}");
            return 0;
        } catch (CellError error) {
            String traceback = error.name + ": " + error.getMessage() + error.frames;
            send("error", "{\"name\":" + quote(error.name) +
                              ",\"value\":" + quote(error.getMessage()) +
                              ",\"traceback\":" + quote(traceback) + "}");
            return 1;
        }
    }

    private void interrupt(Object signal) {
        isInterrupted = true;
        shell.stop();
    }

    /**
     * By reflection, since the compiler would write a warning about these classes into the cell.
     */
    private void catchInterrupts() throws ReflectiveOperationException {
        Class<?> signal = Class.forName("sun.misc.Signal");
        Class<?> handler = Class.forName("sun.misc.SignalHandler");
        var method = MethodHandles.lookup().bind(this, "interrupt",
                                                 MethodType.methodType(void.class, Object.class));
        signal.getMethod("handle", signal, handler)
            .invoke(null, signal.getConstructor(String.class).newInstance("INT"),
                    MethodHandleProxies.asInterfaceInstance(handler, method));
    }

    public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
        JavaDriver driver = new JavaDriver(Path.of(arguments[0]));
        driver.catchInterrupts();
        for (String name : IMPORTS)
            driver.shell.eval("import " + name + ".*;");
        try (InputStream orders = new FileInputStream("/dev/fd/4")) {
            driver.send("ready", "true");
            while (orders.read() >= 0)
                driver.send("done", String.valueOf(driver.takeOrder()));
        }
    }
}
