package io.penstock.interop;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Runs {@link Sender} or {@link Listener}, as the active profile says, and then exits. */
@SpringBootApplication
public class Application {
  /** Closing the context is what commits the last offsets and leaves the group. */
  public static void main(String[] args) {
    SpringApplication.run(Application.class, args).close();
  }
}
