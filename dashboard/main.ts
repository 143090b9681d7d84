import { PoolsView } from "./addresses/pools.js";
import { ClaimsView } from "./claims/claims.js";
import { start } from "./frame/app.js";
import { FleetView } from "./machines/fleet.js";
import { MachineView } from "./machines/machine.js";

// It is kept, so that coming back to it shows the list at once.
const fleet = new FleetView();

await start([
  { path: "machines", title: "Machines", view: (name) => (name ? new MachineView(name) : fleet) },
  { path: "claims", title: "Claims", view: () => new ClaimsView() },
  { path: "pools", title: "Pools", view: () => new PoolsView() },
]);
