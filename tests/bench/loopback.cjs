// Preloaded into peers: supergateway has no option to keep it off other interfaces.
const { Server } = require('node:net');

const { listen } = Server.prototype;
Server.prototype.listen = function (port, ...rest) {
  const hostless = typeof port === 'number' && typeof rest[0] !== 'string';
  return listen.call(this, port, ...(hostless ? ['127.0.0.1'] : []), ...rest);
};
