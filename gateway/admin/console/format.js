const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export const number = (n) => whole.format(n);
export const short = (n) => compact.format(n < 1 ? Math.round(n * 100) / 100 : n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const time = (at) => clock.format(new Date(at));

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  const value = n / 1024 ** power;
  return `${value.toFixed(power > 0 && value < 10 ? 1 : 0)} ${units[power]}`;
}

export function duration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  if (s < 120) return `${s} s`;
  if (s < 7200) return `${Math.floor(s / 60)} min`;
  if (s < 172800) return `${Math.floor(s / 3600)} h`;
  return `${Math.floor(s / 86400)} days`;
}

// Ages use the gateway's clock, which the browser's may not agree with.
let skew = 0;
export const setClock = (now) => (skew = Date.parse(now) - Date.now());
export const secondsSince = (at) => (Date.now() + skew - Date.parse(at)) / 1000;

export function relative(at) {
  const seconds = secondsSince(at);
  return seconds > -1 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}
