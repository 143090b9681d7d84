import { describePowerFailure, type PowerStatus } from "../../resources/power-status.js";
import { isoTime } from "../../store/clock.js";
import type { MachineContext } from "../machine/context.js";
import { powers, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { canSwitchOff, givenPower, SettingsError, targetOf } from "../switching/settings.js";

export function powerView(
  { db, clock }: Registry,
  machine: MachineRecord,
  context: MachineContext,
): PowerStatus | undefined {
  const given = givenPower(machine, context);
  if (!given) return undefined;
  const { state, since, pending, failure } = db.get(powers, machine.id) ?? {};
  return {
    via: given.power.via,
    rule: given.rule,
    canSwitchOff: canSwitchOff(given.power),
    state: state ?? "unknown",
    since: since === undefined ? undefined : isoTime(since, clock),
    pending: pending && {
      action: pending.action,
      since: isoTime(pending.asked, clock),
      by: pending.by,
      waits: pending.due === undefined || undefined,
    },
    failure: failure && { ...failure, time: isoTime(failure.time, clock) },
  };
}

/** For `explain`, which also tells of settings that nothing has tried yet. */
export function powerProblem({ db }: Registry, machine: MachineRecord, context: MachineContext): string | undefined {
  const target = targetOf(machine, context);
  if (target instanceof SettingsError) return `its power can't be switched: ${target.message}`;
  const failure = target && db.get(powers, machine.id)?.failure;
  return failure && describePowerFailure(failure);
}
