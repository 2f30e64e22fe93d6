package io.penstock.interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's command-line tools one after another in one JVM. Each line of input is a main class
 * and its arguments, with tabs between them. The answer is a line with the exit status and a byte
 * count, and then that many bytes: what the tool printed on both streams.
 */
public final class ToolShell {
  private ToolShell() {}

  /** Runs until its input ends. */
  public static void main(String[] args) throws IOException, ReflectiveOperationException {
    PrintStream answers = System.out;
    var printed = new ByteArrayOutputStream();
    var capture = new PrintStream(printed, true, UTF_8);
    System.setOut(capture);
    System.setErr(capture);
    var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = commands.readLine(); line != null; line = commands.readLine()) {
      printed.reset();
      Outcome outcome = run(line.split("\t"), printed);
      answers.println(outcome.status() + " " + outcome.output().length);
      answers.writeBytes(outcome.output());
      answers.flush();
    }
  }

  private record Outcome(int status, byte[] output) {}

  private static Outcome run(String[] command, ByteArrayOutputStream printed)
      throws ReflectiveOperationException {
    // The first exit counts: a tool may catch the error below, print it and exit again.
    var outcome = new CompletableFuture<Outcome>();
    Exit.setExitProcedure(
        (status, message) -> {
          outcome.complete(new Outcome(status, printed.toByteArray()));
          throw new Error("the tool has exited");
        });
    Object args = Arrays.copyOfRange(command, 1, command.length);
    int status = 0;
    try {
      Class.forName(command[0]).getMethod("main", String[].class).invoke(null, args);
    } catch (InvocationTargetException e) {
      e.getCause().printStackTrace();
      status = 1;
    }
    return outcome.getNow(new Outcome(status, printed.toByteArray()));
  }
}
