// The token is kept for one tab, and a new tab gets it from those that are open. So it ends with the last of them.
const KEY = "bootsmith-token";
const ANSWER_MS = 250;

type Message = { kind: "ask" | "signed-out" } | { kind: "answer"; token: string };

const tabs = new BroadcastChannel("bootsmith");
const tell = (message: Message): void => tabs.postMessage(message);

export const currentToken = (): string | undefined => sessionStorage.getItem(KEY) ?? undefined;

/** Takes a token, or the link that `bootsmith dashboard` prints. */
export function keepToken(text: string): void {
  const [, fragment] = text.trim().split("#");
  sessionStorage.setItem(KEY, new URLSearchParams(fragment).get("token") ?? text.trim());
}

export const dropToken = (): void => sessionStorage.removeItem(KEY);

/** The page is loaded afresh, so that nothing that the token could read stays in it. */
function signOutThisTab(): void {
  dropToken();
  location.reload();
}

/** Signs out every tab, whatever its token. One that stayed signed in would hand its token to this one. */
export function signOut(): void {
  tell({ kind: "signed-out" });
  signOutThisTab();
}

/** `received` is called if another tab gives this one a token. Resolves when one would usually have. */
export async function joinOtherTabs(isSignedIn: () => boolean, received: () => void): Promise<void> {
  tabs.addEventListener("message", ({ data }: MessageEvent<Message>) => {
    const token = currentToken();
    if (data.kind === "ask" && token !== undefined && isSignedIn()) tell({ kind: "answer", token });
    else if (data.kind === "signed-out" && token !== undefined) signOutThisTab();
    else if (data.kind === "answer" && token === undefined) {
      keepToken(data.token);
      received();
    }
  });
  if (currentToken() !== undefined) return;
  tell({ kind: "ask" });
  await new Promise((resolve) => setTimeout(resolve, ANSWER_MS));
}
