// Light or dark: the system's, until the reader chooses.

const CHOICE = "reverie.theme";
const root = document.documentElement;

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem(CHOICE) ?? "system";
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (localStorage.getItem(CHOICE) ?? system) === "dark" ? "light" : "dark";
  if (other === system) localStorage.removeItem(CHOICE);
  else localStorage.setItem(CHOICE, other);
  restoreTheme();
}
