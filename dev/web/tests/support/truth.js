// What the map should show, worked out from the tables alone, with none of the page's code.

export const MINUTE = 60_000;

/** What a route's card covers. */
export const ROUTE_MINUTES = 90;

export const sum = (rows, valueOf) => rows.reduce((total, row) => total + valueOf(row), 0);
export const placeOf = (row) => [row["location.lat"], row["location.lon"]];
export const minutes = (seconds) => `${(Math.round(seconds / 6) / 10).toFixed(1)} min`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const samples = ({ length }) => `${length} sample${length === 1 ? "" : "s"}`;

export function mph(rows) {
  return (sum(rows, (row) => row.meters) / sum(rows, (row) => row.seconds)) * (3600 / 1609.344);
}

/** The label of a speed's band in the legend. */
export function speedBand(mph) {
  return ["0–5", "5–10", "10–15", "15–25", "25+"][[5, 10, 15, 25].filter((it) => mph >= it).length];
}

/** The rows with each key. */
export function groups(rows, keyOf) {
  const found = new Map();
  for (const row of rows)
    (found.get(keyOf(row)) ?? found.set(keyOf(row), []).get(keyOf(row))).push(row);
  return [...found.values()];
}

/** The value that a column has most often. */
export function commonest(rows, column) {
  return groups(rows, (row) => row[column]).sort((a, b) => b.length - a.length)[0][0][column];
}

export function truthOf(table, timeZone) {
  const positions = table("positions").sort((a, b) => a.timestamp - b.timestamp);
  const clock = positions.at(-1).timestamp;
  const within = (rows, length, column = "timestamp", to = clock) =>
    rows.filter((row) => row[column] > to - length * MINUTE && row[column] <= to);
  const last = (rows, keyOf) => groups(rows, keyOf).map((group) => group.at(-1));
  const vehiclesAt = (time) => last(within(positions, 10, "timestamp", time), (row) => row.id);
  const isLeg = (row) => row.seconds !== null && !row.layover;
  const events = table("events").sort((a, b) => a.timestamp - b.timestamp);
  return {
    table,
    clock,
    within,
    vehiclesAt,
    vehicles: vehiclesAt(clock),
    isLeg,
    legs: within(positions, 10).filter(isLeg),
    get segments() {
      return within(table("segment_speeds"), 60);
    },
    alarms: last(events, (row) => `${row.id} ${row.kind === "bunched"}`).filter(
      ({ kind, timestamp }) =>
        kind !== "recovered" && clock - timestamp < (kind === "bunched" ? 10 : 120) * MINUTE,
    ),
    time: new Intl.DateTimeFormat("en-GB", { timeStyle: "short", timeZone }).format,
  };
}
