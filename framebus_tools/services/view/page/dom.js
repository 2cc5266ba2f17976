// Makes and updates the elements of both pages. Text is never inserted as HTML.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Only a change is written, so that text can be selected, and a screen reader does not repeat it.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function setLines(parent, lines) {
  while (parent.children.length > lines.length) parent.lastChild.remove();
  lines.forEach((line, index) => setText(parent.children[index] ?? parent.appendChild(element("span")), line));
}

export function setLink(link, address) {
  address ? link.setAttribute("href", address) : link.removeAttribute("href");
}

// Makes `parent` have a child for each item. One that is there already stays put, and so keeps the focus.
export function showEach(parent, items, keyOf, make) {
  const keys = items.map((item) => JSON.stringify(keyOf(item))), kept = new Map();
  for (const child of [...parent.children]) keys.includes(child.key) ? kept.set(child.key, child) : child.remove();
  return items.map((item, index) => {
    const child = kept.get(keys[index]) ?? Object.assign(make(item), { key: keys[index] });
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index]);
    return child;
  });
}
