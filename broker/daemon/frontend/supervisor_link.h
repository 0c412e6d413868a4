/* The top of the broker: it takes the supervisor's messages, wires the links to the reviewer and
 * auditd, polls every frontend after a broker_wake(), and drains the records before it exits. */
#pragma once

/* Sets up `broker`, and tells the supervisor that it is ready. The caller then runs the loop. */
void broker_start(int supervisor_fd);
