return { now: Date.now() };
