export function element(tag, style, properties = {}) {
  return Object.assign(document.createElement(tag), properties, { style });
}
