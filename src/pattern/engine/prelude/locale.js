// QuickJS has no locale data. These are the `en-US` forms that patterns commonly ask for, in UTC.
// Any other form throws, where QuickJS would ignore the request.

/** @param {string} method @param {unknown} locale @param {object} options @param {string[]} known */
function requireKnown(method, locale, options, known) {
  const stranger = /^(en(-US)?|default|)$/i.test(String(locale ?? ""))
    ? Object.entries(options).find(
        ([key, value]) => value !== undefined && !known.includes(key),
      )?.[0]
    : String(locale);
  if (stranger) throw new RangeError(`${method} does not support \`${stranger}\` in a pattern`);
}

const PUNCTUATION = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

/** Letters first, then accents, then case.
 * @param {string} text @param {boolean} [numeric] */
function sortKey(text, numeric) {
  const spelt = numeric ? text.replace(/\d+/g, (digits) => digits.padStart(32, "0")) : text;
  const accented = spelt.normalize("NFD");
  const bare = accented.replace(/\p{M}/gu, "");
  const rank = (/** @type {string} */ mark) => String.fromCharCode(PUNCTUATION.indexOf(mark) + 1);
  return [
    bare.toLowerCase().replace(/[\t\n\r -/:-@[-`{-~]/g, rank),
    accented.toLowerCase().replace(/\P{M}/gu, " "),
    bare.replace(/./gsu, (letter) => (letter === letter.toLowerCase() ? "0" : "1")),
  ];
}

/** @this {string} @param {unknown} other @param {unknown} [locale] @param {Intl.CollatorOptions} options */
function localeCompare(other, locale, options = {}) {
  requireKnown("localeCompare", locale, options, ["numeric", "sensitivity"]);
  const [a, b] = [this, other].map((text) => sortKey(String(text), options.numeric));
  const levels = { base: [0], accent: [0, 1], case: [0, 2], variant: [0, 1, 2] };
  const level = levels[options.sensitivity ?? "variant"].find((each) => a[each] !== b[each]);
  return level === undefined ? 0 : a[level] < b[level] ? -1 : 1;
}

/** @this {number} @param {unknown} [locale] @param {Intl.NumberFormatOptions} options */
function formatNumber(locale, options = {}) {
  const known = ["style", "currency", "minimumFractionDigits", "maximumFractionDigits"];
  requireKnown("toLocaleString", locale, options, known);
  const { style, currency = "" } = options;
  const symbol = style === "currency" ? { USD: "$", EUR: "€", GBP: "£" }[currency] : "";
  if (symbol === undefined) throw new RangeError(`the currency \`${currency}\` is not supported`);
  const usual = style === "currency" ? [2, 2] : [0, style === "percent" ? 0 : 3];
  const least =
    options.minimumFractionDigits ?? Math.min(usual[0], options.maximumFractionDigits ?? 2);
  const most = options.maximumFractionDigits ?? Math.max(least, usual[1]);

  // Shifting the decimal digits, and not the binary value, rounds 1.005 up.
  const [digits, exponent] = Math.abs(this).toExponential().split("e");
  if (exponent === undefined) return String(this).replace("Infinity", "∞");
  const shift = Number(exponent) + most + (style === "percent" ? 2 : 0);
  const scaled = String(BigInt(Math.round(Number(`${digits}e${shift}`)))).padStart(most + 1, "0");
  const whole = scaled.slice(0, scaled.length - most).replace(/\B(?=(\d{3})+$)/g, ",");
  const fraction = scaled
    .slice(scaled.length - most)
    .replace(/0+$/, "")
    .padEnd(least, "0");
  const percent = style === "percent" ? "%" : "";
  return `${this < 0 ? "-" : ""}${symbol}${whole}${fraction && `.${fraction}`}${percent}`;
}

const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const MONTHS =
  "January February March April May June July August September October November December".split(
    " ",
  );
const DATE_PARTS = ["weekday", "year", "month", "day"];
const TIME_PARTS = ["hour", "minute", "second"];

/** @param {number} value @param {string} [form] */
const numeral = (value, form) =>
  form && (form === "2-digit" ? `0${value}`.slice(-2) : String(value));

/** @param {string} name @param {string} [form] */
const word = (name, form) =>
  form && name.slice(0, form === "long" ? undefined : form === "short" ? 3 : 1);

/** @param {string} separator @param {(string | undefined)[]} parts */
const joined = (separator, ...parts) => parts.filter(Boolean).join(separator);

/** @param {Date} date @param {Intl.DateTimeFormatOptions} forms */
function formatDay(date, forms) {
  const day = numeral(date.getUTCDate(), forms.day);
  const year = numeral(date.getUTCFullYear(), forms.year);
  const month = date.getUTCMonth();
  const rest = /^(long|short|narrow)$/.test(forms.month ?? "")
    ? joined(day ? ", " : " ", joined(" ", word(MONTHS[month], forms.month), day), year)
    : joined("/", numeral(month + 1, forms.month), day, year);
  return joined(", ", word(DAYS[date.getUTCDay()], forms.weekday), rest);
}

/** @param {Date} date @param {Intl.DateTimeFormatOptions} forms */
function formatTime(date, { hour, minute, second, hour12 = true }) {
  const hours = date.getUTCHours();
  const clock = joined(
    ":",
    hour12 ? numeral(hours % 12 || 12, hour) : numeral(hours, hour && "2-digit"),
    numeral(date.getUTCMinutes(), minute && "2-digit"),
    numeral(date.getUTCSeconds(), second && "2-digit"),
  );
  return hour && hour12 ? `${clock} ${hours < 12 ? "AM" : "PM"}` : clock;
}

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const DATE_STYLES = {
  full: { weekday: "long", year: "numeric", month: "long", day: "numeric" },
  long: { year: "numeric", month: "long", day: "numeric" },
  medium: { year: "numeric", month: "short", day: "numeric" },
  short: { year: "2-digit", month: "numeric", day: "numeric" },
};

/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const TIME_STYLES = {
  medium: { hour: "numeric", minute: "2-digit", second: "2-digit" },
  short: { hour: "numeric", minute: "2-digit" },
};

/** Puts the parts that a known style stands for in its place.
 * @param {Intl.DateTimeFormatOptions} options */
function spelledOut({ dateStyle, timeStyle, ...rest }) {
  const date = dateStyle && (DATE_STYLES[dateStyle] ?? { dateStyle });
  const time = timeStyle && (TIME_STYLES[timeStyle] ?? { timeStyle });
  return { ...rest, ...date, ...time };
}

/** @param {string} method @param {string[]} parts The parts to show if none of them is asked for. */
function defineDateFormat(method, parts) {
  /** @this {Date} @param {unknown} [locale] @param {Intl.DateTimeFormatOptions} given */
  function format(locale, given = {}) {
    const options = spelledOut(given);
    const zone = options.timeZone === "UTC" ? ["timeZone"] : [];
    requireKnown(method, locale, options, [...DATE_PARTS, ...TIME_PARTS, "hour12", ...zone]);
    if (Number.isNaN(this.getTime())) return "Invalid Date";
    const usual = parts.some((part) => Reflect.get(options, part))
      ? []
      : parts.filter((it) => it !== "weekday");
    const forms = { ...options, ...Object.fromEntries(usual.map((part) => [part, "numeric"])) };
    return joined(
      forms.month === "long" ? " at " : ", ",
      formatDay(this, forms),
      formatTime(this, forms),
    );
  }
  Reflect.set(Date.prototype, method, format);
}

Reflect.set(String.prototype, "localeCompare", localeCompare);
Reflect.set(Number.prototype, "toLocaleString", formatNumber);
defineDateFormat("toLocaleDateString", DATE_PARTS);
defineDateFormat("toLocaleTimeString", TIME_PARTS);
defineDateFormat("toLocaleString", [...DATE_PARTS, ...TIME_PARTS]);
