import type { View } from "../frame/page.js";
import { AuditView } from "./audit.js";
import { RuleView } from "./rule.js";
import { RulesView } from "./rules.js";
import { SystemsView } from "./systems.js";

/** For `#/site/PATH`. */
export function siteView(path: string): View {
  const [tab, name] = path.split("/");
  if (tab === "systems") return new SystemsView();
  if (tab === "audit") return new AuditView();
  return name ? new RuleView(name) : new RulesView();
}
