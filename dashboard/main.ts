import { AddressesView } from "./addresses/addresses.js";
import { ClaimView } from "./claims/claim.js";
import { ClaimsView } from "./claims/list.js";
import { start } from "./frame/app.js";
import { FleetView } from "./machines/fleet.js";
import { MachineView } from "./machines/machine.js";
import { siteView } from "./site/site.js";

// It is kept, so that coming back to it shows the list at once.
const fleet = new FleetView();

await start([
  { path: "machines", title: "Machines", view: (name) => (name ? new MachineView(name) : fleet) },
  { path: "claims", title: "Claims", view: (name) => (name ? new ClaimView(name) : new ClaimsView()) },
  { path: "addresses", title: "Addresses", view: () => new AddressesView() },
  { path: "site", title: "Site", view: siteView },
]);
