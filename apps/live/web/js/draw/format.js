// Numbers as people read them. Records have miles per hour and metres, whatever is shown.

const METERS_PER_MILE = 1609.344;

/** What stands for a number that is not known. */
export const NO_VALUE = "–";

/** @typedef {ReturnType<typeof unitsOf>} Units */

/** @param {string} system `imperial` or `metric`. */
export function unitsOf(system) {
  const isMetric = system === "metric";
  const [speedUnit, distanceUnit] = isMetric ? ["km/h", "km"] : ["mph", "mi"];
  /** @param {number} mph */
  const speed = (mph) => (isMetric ? (mph * METERS_PER_MILE) / 1000 : mph);
  /** @param {number} meters */
  const distance = (meters) => meters / (isMetric ? 1000 : METERS_PER_MILE);
  return {
    isMetric,
    speedUnit,
    distanceUnit,
    speed,
    distance,
    /** @param {number | null} mph */
    speedText: (mph, digits = 0) =>
      mph === null ? "speed unknown" : `${speed(mph).toFixed(digits)} ${speedUnit}`,
    /** @param {number} meters */
    distanceText: (meters) => `${distance(meters).toFixed(1)} ${distanceUnit}`,
  };
}

/** @param {number} meters @param {number} seconds */
export function mphOf(meters, seconds) {
  return seconds > 0 ? (meters / METERS_PER_MILE / seconds) * 3600 : null;
}

/** A duration in its largest whole unit. @param {number} millis */
export function duration(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${Math.floor(seconds / 3600)} h`;
}

/** @param {number | null} seconds */
export function minutesText(seconds) {
  return seconds === null ? NO_VALUE : `${(Math.round(seconds / 6) / 10).toFixed(1)} min`;
}

/** @param {number | null} seconds Positive when late. */
export function delayText(seconds) {
  if (seconds === null) return "delay unknown";
  const size = Math.round(Math.abs(seconds));
  if (size === 0) return "on time";
  return `${size < 60 ? `${size} s` : minutesText(size)} ${seconds > 0 ? "late" : "early"}`;
}

/** @param {number | null} share */
export function percent(share) {
  return share === null ? NO_VALUE : `${Math.round(share * 100)}%`;
}

/** @param {number} part @param {number | null} whole */
export function shareOf(part, whole) {
  return whole ? part / whole : null;
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Makes a function that gives a time of day, such as 14:05.
 * @param {string} [timeZone] The reader's own, if not given.
 * @returns {(millis: number) => string}
 */
export function clockOf(timeZone) {
  return new Intl.DateTimeFormat("en-GB", { timeStyle: "short", timeZone }).format;
}
