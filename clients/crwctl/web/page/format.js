// Text formatting of numbers, durations and timestamps.

const TIMESTAMP_FORMAT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });

export const formatTimestamp = (unixSeconds) => TIMESTAMP_FORMAT.format(unixSeconds * 1000);

export const formatNumber = (value) => value.toLocaleString("en");

export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatDuration(seconds) {
  if (seconds >= 3600) return formatBase60(Math.round(seconds / 60), "h", "m");
  if (seconds >= 60) return formatBase60(Math.round(seconds), "m", "s");
  return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))}s`;
}

/** Format `value`, which is in `minorUnit`, as in `2h 5m`. Omit a remainder of 0. */
function formatBase60(value, majorUnit, minorUnit) {
  const remainder = value % 60;
  return `${Math.floor(value / 60)}${majorUnit}${remainder ? ` ${remainder}${minorUnit}` : ""}`;
}
