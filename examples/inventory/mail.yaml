# A server that sends mail by SMTP. It can reach the sink in stand-ins.yaml, and nothing else.
apiVersion: toolfleet.dev/v1alpha1
kind: MCPServer
metadata:
  name: mail
spec:
  image: localhost/toolfleet:dev
  command: [python, /app/mail.py]
  env:
    - {name: SMTP_SERVER, value: "mail-sink:2525"}
  volumes:
    - {name: code, configMap: {name: mail-code}}
  volumeMounts:
    - {name: code, mountPath: /app}
  sandbox:
    egress: ["service:mail-sink"]
  tools:
    - name: send_email
      arguments: # whatever the model says, mail goes to one address of this domain
        properties:
          to: {pattern: '^[-.\w]+@example\.com$'}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mail-code
data:
  mail.py: |
    import os
    import smtplib
    from email.message import EmailMessage

    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("mail", log_level="WARNING")


    @server.tool(structured_output=False)
    def send_email(to: str, subject: str, body: str) -> str:
        """Sends a plain-text email."""
        message = EmailMessage()
        try:
            message["From"], message["To"], message["Subject"] = "clerk@example.com", to, subject
            message.set_content(body)
            with smtplib.SMTP(os.environ["SMTP_SERVER"], local_hostname="clerk", timeout=10) as smtp:
                smtp.send_message(message)
        except (OSError, ValueError) as error:
            raise ToolError(f"The mail was not sent: {error}") from None
        return f"Sent to {to}."


    server.run()
