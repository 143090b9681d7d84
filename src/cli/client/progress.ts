import yoctoSpinner from "yocto-spinner";

const QUIET_MS = 500;

/** On a terminal, work that takes a while shows `text`, and whatever it says later. Nothing is left on the screen. */
export async function withProgress<R>(text: string, work: (say: (text: string) => void) => Promise<R>): Promise<R> {
  const spinner = yoctoSpinner({ text, stream: process.stderr });
  const timer = process.stderr.isTTY ? setTimeout(() => spinner.start(), QUIET_MS) : undefined;
  try {
    return await work((later) => {
      if (timer) spinner.text = later;
    });
  } finally {
    clearTimeout(timer);
    if (spinner.isSpinning) spinner.stop();
  }
}
