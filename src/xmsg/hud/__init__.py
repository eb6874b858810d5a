"""The HUD: a page on loopback that shows the agents talking. It reaches the daemon only as a client of agent.sock.

agent.sock --events--> feed --> one bounded backlog for each tab --WebSocket--> page/
           <--calls------------------------ server <----------------POST------
"""
