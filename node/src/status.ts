/** Fetches a status list over HTTP. */

const TIMEOUT_MS = 5000;
const MOST_BYTES = 4 << 20;

/** It follows no redirect, which would get round the verifier's list of places to look. */
export async function fetchStatus(url: string): Promise<string> {
  const response = await fetch(url, {
    headers: { Accept: "application/statuslist+jwt" },
    redirect: "error",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!response.ok) {
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status}`);
  }
  let text = "";
  for await (const chunk of response.body ?? []) {
    text += Buffer.from(chunk).toString("latin1");
    // The verifier refuses a longer list by name.
    if (text.length > MOST_BYTES) break;
  }
  return text;
}
