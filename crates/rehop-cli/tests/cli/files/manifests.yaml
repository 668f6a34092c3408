apiVersion: rabbitmq.com/v1beta1
kind: Exchange
metadata:
  name: events
spec:
  name: shop.events
  vhost: shop
  type: topic
  durable: true
  rabbitmqClusterReference: {name: main}
---
apiVersion: rabbitmq.com/v1beta1
kind: Queue
metadata:
  name: orders
spec:
  name: orders
  vhost: shop
  type: quorum
  durable: true
  deletionPolicy: retain
  arguments:
    x-message-ttl: 60000
    x-dead-letter-exchange: shop.dead
  rabbitmqClusterReference: {name: main}
---
apiVersion: rabbitmq.com/v1beta1
kind: Binding
metadata:
  name: orders
spec:
  vhost: shop
  source: shop.events
  destination: orders
  destinationType: queue
  routingKey: order.*
  rabbitmqClusterReference: {name: main}
---
apiVersion: rabbitmq.com/v1beta1
kind: User
metadata:
  name: shipping
spec:
  importCredentialsSecret: {name: shipping-login}
  rabbitmqClusterReference: {name: main}
---
apiVersion: v1
kind: Secret
metadata:
  name: shipping-login
stringData:
  key: "hunter2"
