// Usage: node check.js FILE...
// Prints, as JSON, the features in each file that a supported browser lacks, per MDN's data.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { extname } from "node:path";
import * as acorn from "acorn";
import * as cssTree from "css-tree";

const mdn = createRequire(import.meta.url)("@mdn/browser-compat-data");
const MIN_VERSIONS = { safari_ios: 16, firefox: 153, chrome_android: 120 };

function isSupported(feature) {
  return Object.entries(MIN_VERSIONS).every(([browser, minVersion]) =>
    [feature.__compat.support[browser]].flat().some((entry) => {
      const isStandard = !(entry.prefix || entry.alternative_name || entry.flags);
      const versionAdded = parseFloat(String(entry.version_added).replace("≤", ""));
      return isStandard && versionAdded <= minVersion && !(parseFloat(entry.version_removed) <= minVersion);
    }),
  );
}

// A name may match several features. It is unsupported if MDN lists some, and none is supported.
function isUnsupported(...candidates) {
  const features = candidates.filter((feature) => feature?.__compat);
  return features.length > 0 && !features.some(isSupported);
}

function checkCss(source, reportFeature) {
  const { properties, selectors, types } = mdn.css;
  const groups = [types, ...Object.values(types), types.gradient];
  const onParseError = (error) => reportFeature(`parse error: ${error.message}`);
  cssTree.walk(cssTree.parse(source, { parseCustomProperty: true, onParseError }), function (node) {
    const { type, name, property, unit } = node;
    const checkFeature = (label, ...candidates) => isUnsupported(...candidates) && reportFeature(label);
    if ((type === "Rule" || type === "Atrule") && this.rule) reportFeature("nested rules");
    if (type === "Declaration") checkFeature(property, properties[property]);
    if (type === "Function") checkFeature(`${name}()`, ...groups.map((group) => group[name]));
    if (type === "Function" && node.children.first?.name === "from") reportFeature("relative colors");
    if (type === "Dimension") checkFeature(unit, types.length[unit]);
    if (type === "Atrule") checkFeature(`@${name}`, mdn.css["at-rules"][name]);
    if (type === "Feature") checkFeature(`@media (${name})`, mdn.css["at-rules"].media[name]);
    if (type === "FeatureRange") checkFeature("@media ranges", mdn.css["at-rules"].media.range_syntax);
    if (/^Pseudo/.test(type)) checkFeature(`:${name}`, selectors[name]);
    if (type === "Identifier" && this.declaration && !isUnsupported(properties[this.declaration.property])) {
      checkFeature(`${this.declaration.property}: ${name}`, properties[this.declaration.property]?.[name]);
    }
  });
}

function* walkNodes(node) {
  if (node?.type) yield node;
  for (const child of Object.values(node ?? {})) if (typeof child === "object") yield* walkNodes(child);
}

const { builtins } = mdn.javascript;
const globals = { ...mdn.api.Window, ...mdn.api, ...builtins.Intl, ...builtins };
const interfaces = Object.values(globals).filter((feature) => feature.__compat && isSupported(feature));

// Scripts are untyped, so a member is looked up by name on every supported interface.
function checkScript(source, reportFeature) {
  const options = { ecmaVersion: 2022, sourceType: "module", allowReturnOutsideFunction: true };
  const nodes = [...walkNodes(acorn.parse(source, options))];
  const localNames = new Set(nodes.flatMap((node) => [node.key?.name, node.id?.name]));
  const members = new Set(nodes.map((node) => node.property));
  for (const node of nodes) {
    const { type, name, object, property } = node;
    if (type === "StaticBlock") reportFeature("static blocks");
    if (/\(\?<[=!]/.test(node.regex?.pattern)) reportFeature("lookbehind");
    if (type === "Identifier" && !members.has(node) && !localNames.has(name) && isUnsupported(globals[name])) reportFeature(name);
    if (type === "MemberExpression" && !node.computed && object.property?.name !== "dataset") {
      const owner = /^[A-Z]/.test(object.name) && globals[object.name];
      const owners = owner ? [owner] : localNames.has(property.name) ? [] : interfaces;
      const candidates = owners.flatMap((api) => [api[property.name], api[`${property.name}_static`]]);
      if (isUnsupported(...candidates)) reportFeature(`${owner ? object.name : ""}.${property.name}`);
    }
    // Strings may contain selectors and inline styles.
    const string = String(node.value?.cooked ?? (type === "Literal" ? node.value : ""));
    for (const [, name] of string.matchAll(/(?<!htmx[:\w]*|chat):([a-z-]+)(?![:\w-])/g)) {
      if (isUnsupported(mdn.css.selectors[name])) reportFeature(`:${name}`);
    }
    for (const [, name] of string.matchAll(/(?:^|;)\s*([a-z-]+):/g)) {
      if (isUnsupported(mdn.css.properties[name])) reportFeature(name);
    }
  }
}

function checkHtml(source, reportFeature) {
  for (const [, tag, attributes] of source.matchAll(/<([a-z]+)([^>]*)>/g)) {
    const element = mdn.html.elements[tag];
    if (isUnsupported(element)) reportFeature(`<${tag}>`);
    for (const name of attributes.replace(/"[^"]*"|{[{%].*?[%}]}/g, " ").match(/[a-z-]+/g) ?? []) {
      if (isUnsupported(element?.[name], mdn.html.global_attributes[name])) reportFeature(`[${name}]`);
    }
  }
}

const checkers = { ".css": checkCss, ".js": checkScript, ".html": checkHtml };
const featuresByFile = {};
for (const file of process.argv.slice(2)) {
  const features = new Set();
  checkers[extname(file)](readFileSync(file, "utf8"), (feature) => features.add(feature));
  if (features.size) featuresByFile[file] = [...features].sort();
}
console.log(JSON.stringify(featuresByFile));
