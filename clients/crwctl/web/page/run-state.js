// The classification of run states.

const LIVE_STATES = ["running", "held", "paused"];

export const hasEnded = (run) => !LIVE_STATES.includes(run.state);
