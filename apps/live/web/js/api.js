// Asking the gateway's HTTP interface, which docs/live-api.md describes.

const POLL_MILLIS = 5000;
const PATIENCE_MILLIS = 30000;
const NO_ANSWER = "The gateway does not answer.";

/** @param {string} path @param {Record<string, string | number | null | undefined>} query Empty values are left out. */
export function address(path, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return `${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** The body of an answer. It throws a sentence for the visitor. @param {string} url */
async function fetchText(url) {
  const { response, text } = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MILLIS) })
    .then(async (response) => ({ response, text: await response.text() }))
    .catch(() => Promise.reject(new Error(NO_ANSWER)));
  if (response.ok) return text;
  const isOurs = response.headers.get("content-type")?.includes("json");
  throw new Error(isOurs ? JSON.parse(text).error : NO_ANSWER);
}

/** @param {string} url */
export async function fetchJson(url) {
  return JSON.parse(await fetchText(url));
}

/**
 * An answer that is kept fresh while it is wanted. It is never the answer to an earlier question,
 * and it stays the same object while the gateway says the same.
 * @template T
 */
export class Polled {
  /** @type {T | null} */
  value = null;
  /** Why the last try failed. */
  error = "";
  /** @type {{url: string, text: string, dueAt: number} | null} */
  #question = null;
  #pending = 0;
  #prepare;
  #onChange;
  #pauseMillis;

  /** @param {(answer: any) => T} prepare @param {() => void} onChange */
  constructor(prepare, onChange, pauseMillis = POLL_MILLIS) {
    this.#prepare = prepare;
    this.#onChange = onChange;
    this.#pauseMillis = pauseMillis;
  }

  /** Call it often. @param {string | null} url Null while nothing is wanted. */
  want(url) {
    if (url !== (this.#question?.url ?? null)) {
      this.#question = url === null ? null : { url, text: "", dueAt: 0 };
      this.value = null;
      this.error = "";
    }
    if (this.#question && performance.now() >= this.#question.dueAt && !document.hidden) {
      this.#ask(this.#question);
    }
    return this.value;
  }

  /**
   * As `want`, for a question that changes all the time and whose answer does not. The last answer
   * stays until the next comes, and one question is asked at a time.
   * @param {string | null} url
   */
  chase(url) {
    if (this.#pending > 0 || (url === this.#question?.url && !this.error)) return;
    const { value } = this;
    this.want(url);
    this.value = value;
  }

  /** Has the next `want` ask again. */
  expire() {
    if (this.#question) this.#question = { ...this.#question, dueAt: 0 };
  }

  /** What to say in place of the answer. */
  get excuse() {
    return this.error || "Loading…";
  }

  /** @param {{url: string, text: string, dueAt: number}} question */
  async #ask(question) {
    question.dueAt = Infinity;
    this.#pending++;
    const [text, error] = await fetchText(question.url).then(
      (text) => [text, ""],
      (error) => [question.text, error.message],
    );
    this.#pending--;
    if (question !== this.#question) return;
    question.dueAt = performance.now() + (error ? POLL_MILLIS : this.#pauseMillis);
    if (text !== question.text) this.value = this.#prepare(JSON.parse(text));
    question.text = text;
    this.error = error;
    this.#onChange();
  }
}
