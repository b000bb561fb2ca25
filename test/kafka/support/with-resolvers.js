/** The Kafka client's promises need this, which Node 20 lacks. */
Promise.withResolvers ??= () => {
  const parts = {};
  const promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return { promise, ...parts };
};
