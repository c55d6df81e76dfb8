// Turns the server's HTML into nodes, and brings a page up to date without disturbing its reader.

// This is the only way from a string to markup: the content security policy allows no other.
const asIs = { createHTML: (html) => html };
const policy = globalThis.trustedTypes?.createPolicy("panel", asIs) ?? asIs;

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = policy.createHTML(html);
  for (const time of template.content.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.textContent = styles[time.dataset.style](date);
    if (time.dataset.style !== "full") time.title = styles.full(date);
  }
  return template.content;
}

const format = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }).format;
const relative = new Intl.RelativeTimeFormat("en");
const styles = {
  hour: format({ hour: "2-digit", minute: "2-digit" }),
  clock: format({ hour: "2-digit", minute: "2-digit", second: "2-digit" }),
  full: format({ dateStyle: "medium", timeStyle: "medium" }),
  ago(date) {
    const minutes = Math.floor((Date.now() - date) / 60000);
    if (minutes < 1) return "just now";
    const [unit, length] = minutes < 60 ? ["minute", 1] : minutes < 1440 ? ["hour", 60] : ["day", 1440];
    return relative.format(-Math.floor(minutes / length), unit);
  },
};

// morph gives a node the children of another. Those that are unchanged stay, and with them the focus,
// the selection and what has been unfolded. One marked data-keep stays as it is for as long as its id does.
export function morph(parent, fresh) {
  const idOf = (node) => node.getAttribute?.("id") ?? "";
  const known = new Map([...parent.children].map((child) => [idOf(child), child]));
  let cursor = parent.firstChild;
  const dropUntil = (end) => {
    while (cursor !== end) {
      const dropped = cursor;
      cursor = cursor.nextSibling;
      known.delete(idOf(dropped));
      dropped.remove();
    }
  };
  for (const node of [...fresh.childNodes]) {
    const old = idOf(node) ? known.get(idOf(node)) : cursor;
    if (!old || old.nodeName !== node.nodeName || idOf(old) !== idOf(node)) {
      parent.insertBefore(node, cursor);
      continue;
    }
    dropUntil(old);
    cursor = old.nextSibling;
    update(old, node);
  }
  dropUntil(null);
}

function update(old, node) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== node.data) old.replaceData(...difference(old.data, node.data));
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(node)) return;
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    if (name === "open") continue;
    if (node.hasAttribute(name)) old.setAttribute(name, node.getAttribute(name));
    else old.removeAttribute(name);
  }
  morph(old, node);
}

// Output grows at its end, and a selection in it should survive that.
const difference = (old, text) => (text.startsWith(old) ? [old.length, 0, text.slice(old.length)] : [0, old.length, text]);
