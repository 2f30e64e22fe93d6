package io.penstock.interop;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Runs {@link Sender}, {@link Listener} or {@link Relay}, as the active profile says. */
@SpringBootApplication
public class Application {
  /** Closing the context is what commits the last offsets and leaves the group. */
  public static void main(String[] args) {
    var context = SpringApplication.run(Application.class, args);
    if (!context.getEnvironment().matchesProfiles("relay")) {
      context.close();
    }
  }
}
