// Keeps the ticked machines in the page's address, so that they last through paging and searching.

import { fieldsOf } from "./forms.js";

/** @param {string} address */
export function withTicks(address) {
  const form = document.getElementById("ticked");
  if (!(form instanceof HTMLFormElement)) return address;
  const url = new URL(address, location.href);
  url.searchParams.delete("ticked");
  for (const name of fieldsOf(form).getAll("machine")) url.searchParams.append("ticked", name);
  return url.href;
}

export function followTicks() {
  document.addEventListener("change", ({ target }) => {
    if (target instanceof Element && target.matches("[form=ticked]")) {
      history.replaceState(null, "", withTicks(location.href));
    }
  });
  document.addEventListener("click", ({ target }) => {
    const link = target instanceof Element && target.closest(".pager a[href]");
    if (link instanceof HTMLAnchorElement) link.href = withTicks(link.href);
  });
  document.addEventListener("formdata", (event) => {
    const form = event.target;
    if (!(event instanceof FormDataEvent && form instanceof Element && form.matches(".search"))) return;
    event.formData.delete("ticked");
    const names = new URL(withTicks(location.href)).searchParams.getAll("ticked");
    for (const name of names) event.formData.append("ticked", name);
  });
}
