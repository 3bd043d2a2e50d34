// Values as people read them. Times are in UTC, as the store's days are.

const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
const MINUTE = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short", timeZone: "UTC" });

export const day = (time) => time && DAY.format(new Date(time));
export const moment = (time) => time && `${MINUTE.format(new Date(time))} UTC`;
export const period = (since, until) => (until ? `${day(since)} to ${day(until)}` : `since ${day(since)}`);
export const endOfDay = (date) => date && `${date}T23:59:59.999999Z`;
export const number = (amount) => amount.toLocaleString("en", { maximumFractionDigits: 2 });
export const counted = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const words = (name) => name.replaceAll("_", " ");
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
